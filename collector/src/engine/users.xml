<clickhouse>
  <profiles>
    <!-- Most queries read a few rows. These spare them the parts that have none, and a hop between threads. -->
    <default>
      <use_skip_indexes_on_data_read>0</use_skip_indexes_on_data_read>
      <local_filesystem_read_method>pread</local_filesystem_read_method>
      <!-- With it, each thread would hold a copy of its share of a large result. -->
      <output_format_parallel_formatting>0</output_format_parallel_formatting>
    </default>
  </profiles>
  <quotas><default/></quotas>
  <users>
    <default>
      <password/>
      <profile>default</profile>
      <quota>default</quota>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
    <reach>
      <password_sha256_hex>{password_sha256}</password_sha256_hex>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>default</profile>
      <quota>default</quota>
    </reach>
  </users>
</clickhouse>
