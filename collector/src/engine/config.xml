<!-- Written anew at each start. No query log is configured: it would keep what an erasure removes. -->
<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{port}</http_port>
  <users_config>users.xml</users_config>
  <!-- The engine's own start-up needs `default` to have no password, so HTTP answers `reach` alone. -->
  <http_handlers>
    <rule>
      <headers><X-ClickHouse-User>reach</X-ClickHouse-User></headers>
      <handler><type>dynamic_query_handler</type></handler>
    </rule>
  </http_handlers>
  <keep_alive_timeout>3</keep_alive_timeout>
  <!-- Its share of `memory_limit_mib`. It counts its own memory, and not that of the cgroup, which holds ours too. -->
  <max_server_memory_usage>{memory}</max_server_memory_usage>
  <memory_worker_use_cgroup>0</memory_worker_use_cgroup>
  <merges_mutations_memory_usage_soft_limit>{merge_memory}</merges_mutations_memory_usage_soft_limit>
  <mark_cache_size>{mark_cache}</mark_cache_size>
  <index_mark_cache_size>{index_mark_cache}</index_mark_cache_size>
  <merge_tree>
    <!-- Each merge compresses its rows again, so parts are merged many at a time, as far as memory allows. -->
    <merge_selector_base>{usual_parts}</merge_selector_base>
    <max_parts_to_merge_at_once>{most_parts}</max_parts_to_merge_at_once>
    <!-- No query here needs them, and they add a tenth to the cost of an insert. -->
    <auto_statistics_types/>
  </merge_tree>
</clickhouse>
