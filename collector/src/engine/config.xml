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
  <mark_cache_size>134217728</mark_cache_size>
  <index_mark_cache_size>33554432</index_mark_cache_size>
  <!-- Each merge compresses its rows again, so parts are merged many at a time. -->
  <merge_tree><merge_selector_base>10</merge_selector_base></merge_tree>
</clickhouse>
