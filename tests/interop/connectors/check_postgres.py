"""Fixed statements on PostgreSQL."""

import os
import subprocess

from gateway import call, eventually


def psql(statement: str) -> str:
    command = ["psql", os.environ["REACH_TEST_POSTGRES"], "--tuples-only", "--command", statement]
    return subprocess.check_output(command, text=True).strip()


order = {
    "id": 2**63 - 1,
    "code": "退款ab",
    "total": "12345678901234567890.10",
    "state": "open",
    "placed": "2027-01-31",
    "buyer": "5c1d0e77-a9b3-4f0c-8e21-d4a6b7f90311",
    "tags": ['a "b", {c}\\', "'); DROP TABLE orders; --", "NULL", None],
    "extra": {"gift": [True, "yes"]},
}
added = call("add", None, **order)
assert added["data"] == {"rows_affected": 1}, added
assert call("add", id=1, extra="text")["status"] == "success"
found = call("find", ids=[1, order["id"], 7])
assert found["data"] == [order, dict.fromkeys(order) | {"id": 1, "extra": "text"}], found
assert call("pay", id=1)["data"] == [{"id": 1, "status": "paid"}]

# More bad input than the breaker tolerates of real failures.
for bad in [{"id": 1}, {"id": "x"}, {"id": 2, "total": -1}, {"id": 2, "state": "lost"}, {"id": 2, "code": "abcde"}] * 2:
    refused = call("add", None, **bad)
    assert refused["status"] == "error" and refused["code"] != "circuit_open" and not refused["retryable"], refused
assert call("add", id=2)["status"] == "success"

assert "read-only transaction" in call("disguised")["message"]
assert "password authentication failed" in call("locked_out")["message"]

assert call("slow")["status"] == "error"
eventually(lambda: psql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'clerk' AND state <> 'idle'") == "0")
assert psql("SELECT count(*) FROM orders") == "3", "the server stopped the write, and undid it"

psql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'clerk'")
assert len(call("find", ids=[1, 2])["data"]) == 2, "lost connections are replaced"

psql("ALTER TABLE orders ALTER id TYPE text")
eventually(lambda: call("pay", id=2)["data"] == [{"id": "2", "status": "paid"}])
print("PostgreSQL: ok")
