"""An auditor's visit to /audit, by keyboard."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from playwright.sync_api import expect, sync_playwright

URL = os.environ["REACH_URL"]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
LONG_NUMBER = 123456789012345678901234


def send_events():
    call = {"agent_id": "support-bot", "tool": "order.refund", "reach_policy": "small_refunds"}
    events = [{**call, "trace_id": f"tr_{n}", "user_id": "bulk", "allowed": True} for n in range(120)]
    hers = {**call, "trace_id": "tr_ann", "user_id": "ann", "time": "2026-03-31T20:00:00Z"}
    events += [
        {**hers, "event_id": "get", "tool": "order.get", "allowed": True, "output_snapshot": "请帮我申请退款"},
        {
            **hers,
            "event_id": "refund",
            "agent_id": MARKUP,
            "allowed": False,
            "model_output": MARKUP,
            "input_snapshot": {"amount": 900, "card": LONG_NUMBER, "note": MARKUP},
        },
    ]
    key = {"Authorization": f"Bearer {os.environ['REACH_KEY']}"}
    with urlopen(Request(f"{URL}/v1/events", json.dumps(events).encode(), key)) as reply:
        assert json.load(reply)["accepted"] == 122


def tamper():
    store = urlsplit(Path(sys.argv[1]).read_text().strip())
    login = {"X-ClickHouse-User": store.username, "X-ClickHouse-Key": store.password}
    sql = b"ALTER TABLE events UPDATE effect = 'allow' WHERE event_id = 'refund' SETTINGS mutations_sync = 2"
    urlopen(Request(f"http://127.0.0.1:{store.port}/?database=reach", sql, login)).close()


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).press("Enter")
    return Path(started.value.path()).read_bytes()


def visit(page):
    keys, rows = page.keyboard, page.locator("#records tr")
    page.goto(f"{URL}/audit")
    expect(page.get_by_label("Audit key")).to_be_focused()
    keys.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("key")
    keys.type(os.environ["AUDIT_KEY"] + "\n")
    expect(page.locator("#count")).to_contain_text("100 of 122")
    expect(page.locator("#verdict")).to_contain_text("The log verifies")
    page.get_by_role("button", name="Show older records").press("Enter")
    expect(rows).to_have_count(122)

    keys.press("/")
    keys.type("退款\n")
    expect(rows).to_have_count(1)
    keys.press("Control+a")
    keys.press("Delete")
    keys.press("Tab")
    keys.type("ann\n")
    expect(rows).to_have_count(2)
    assert "user=ann" in page.url
    page.go_back()
    expect(rows).to_have_count(1)
    page.go_forward()
    page.reload()
    expect(rows).to_have_count(2)
    expect(rows.first).to_contain_text("2026-04-01, 04:00:00 GMT+8")

    rows.last.get_by_role("button").focus()
    keys.press("ArrowUp")
    keys.press("Enter")
    record = page.get_by_role("dialog")
    for text in ["denied", "small_refunds", MARKUP, str(LONG_NUMBER), "Sent by admin"]:
        expect(record).to_contain_text(text)
    expect(page.locator("#chain li")).to_have_count(2)
    expect(page.locator("#chain [aria-current]")).to_contain_text("order.refund")
    expect(page.locator("img, body script")).to_have_count(0)
    keys.press("Escape")
    expect(rows.first.get_by_role("button")).to_be_focused()

    workbook = download(page, "Export")
    manifest = json.loads(download(page, "Save its manifest"))
    assert (manifest["count"], manifest["sha256"]) == (2, hashlib.sha256(workbook).hexdigest())
    report = download(page, "Download report").decode()

    page.get_by_label("User", exact=True).fill("nobody")
    download(page, "Export")
    assert json.loads(download(page, "Save its manifest"))["count"] == 0, "a filter that was only typed counts"
    expect(rows).to_have_count(0)

    page.goto(f"{URL}/audit?where=amount")
    expect(page.get_by_role("alert")).to_contain_text("is not a condition")
    expect(rows).to_have_count(0)

    tamper()
    page.get_by_role("button", name="Verify again").press("Enter")
    expect(page.locator("#verdict")).to_contain_text("does not verify")
    expect(page.locator("#findings")).to_contain_text("tr_ann")

    page.get_by_role("button", name="Sign out").press("Enter")
    page.reload()
    expect(page.get_by_label("Audit key")).to_be_visible()

    page.goto("about:blank")
    page.set_content(report)
    expect(page.locator("section", has_text="Denials")).to_contain_text(MARKUP)
    expect(page.locator("img, script")).to_have_count(0)


send_events()
expect.set_options(timeout=60_000)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(timezone_id="Asia/Shanghai")
    tab.set_default_timeout(60_000)
    surprises = []
    tab.on("pageerror", lambda error: surprises.append(error))
    tab.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda request: URL in request.url or surprises.append(request.url))
    visit(tab)
    assert not surprises, surprises
print("the audit page works")
