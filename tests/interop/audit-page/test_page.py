"""An auditor's visit to /audit. Usage: test_page.py BROWSER SCRATCH_FOLDER"""

import csv
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import records
from browser import Browser, eventually
from records import DENIALS, FORMULA, LONG_NUMBER, LONG_RUN, MARKUP, REASON, TOTAL, URL
from selenium.webdriver.common.keys import Keys

KEY = os.environ["AUDIT_KEY"]
ROWS = "#records tr"


def visit(page, query, rows):
    page.driver.get(f"{URL}/audit{query}")
    page.shows("#count", "record")
    page.counts(ROWS, rows)


def is_in_view(page, selector):
    box = page.evaluate("arguments[0].getBoundingClientRect().toJSON()", page.find(selector))
    return box["top"] >= 0 and box["bottom"] <= page.evaluate("innerHeight")


def only_a_key_that_works_signs_in(page):
    page.driver.get(f"{URL}/audit")
    page.find("#key:focus")
    for wrong, complaint in [("wrong", "key"), ("ключ", "That is not a key")]:
        page.type(wrong, Keys.ENTER)
        page.shows("#problem", complaint)
        assert page.find("#key:focus") and not page.all("#log")[0].is_displayed()
    page.type(f"“{KEY}” ", Keys.ENTER)
    page.shows("#count", f"100 of {TOTAL:,}")
    page.shows("#verification", "The log verifies", "checked 20", "no record was changed")
    page.press("Show older records")
    page.counts(ROWS, 200)


def the_keyboard_finds_and_opens_a_denial(page):
    page.type("/")
    page.type("退款", Keys.ENTER)
    page.counts(ROWS, 1)
    page.type(Keys.BACKSPACE * 2, Keys.TAB)
    page.type("u_204", Keys.ENTER)
    page.counts(ROWS, 2)
    assert "user=u_204" in page.driver.current_url
    page.driver.back()
    page.counts(ROWS, 1)
    page.driver.forward()
    page.driver.refresh()
    page.counts(ROWS, 2)
    page.shows(ROWS, "2026-04-01 04:00:00 UTC+8")

    page.find(f"{ROWS}:last-child button").send_keys(Keys.ARROW_UP)
    page.type(Keys.ENTER)
    page.shows("#record-fields", "denied", MARKUP, str(LONG_NUMBER), "Sent by router")
    page.shows("#record-fields", "Nearest miss: small_refunds", "wanted 500, saw 3000", "{amount_lte: 500}")
    page.counts("#chain li", 2)
    page.shows("#chain [aria-current]", "order.refund")
    page.find("#chain li:not([aria-current]) summary").click()
    page.shows("#chain dl", "allowed", "请帮我申请退款")
    assert not page.all("img, body script")
    page.type(Keys.ESCAPE)
    page.find(f"{ROWS}:first-child button:focus")


def every_step_of_a_long_run_opens(page):
    visit(page, "?where=args.sku=sku-700", 1)
    page.find(f"{ROWS} button").click()
    page.find("#chain [aria-current]")
    page.press("Show earlier steps")
    for _ in range(3):
        page.press("Show later steps")
    page.counts("#chain li", LONG_RUN)
    page.find("#chain li:last-child summary").click()
    page.shows("#chain dl", f"sku-{LONG_RUN - 1}")


def approvals_and_claims_are_told_apart(page):
    visit(page, "?user=bea", 5)
    shown = page.shows("#records", "covered by sam's approval of seen", "replay of seen", "dated ahead")
    assert "needs approval" not in shown and shown.count("approved by sam") == 1, shown
    visit(page, "?recorded_by=sender", 1)
    page.shows(ROWS, "Only a claim of the key app", "claims: approved by lee")


def an_empty_answer_offers_the_near_match(page):
    for query, cause, rows in [
        ("since=2026-04-02&until=2026-03-01&user=u_204", "ends before it begins", 2),
        ("tool=refund&user=U_204", '"order.refund"', 1),
        ("q=SO-77", "whole words", DENIALS + 1),
    ]:
        visit(page, f"?{query}", 0)
        page.shows("#hints", cause)
        page.press("Try that")
        page.counts(ROWS, rows)


def links_keep_their_filters(page):
    visit(page, "/?user=u_204&utm_source=x", 2)
    page.shows("#ignored", "utm_source")
    visit(page, "?user=u_204&tz=UTC+5:30&since=2026-04-01", 2)
    page.shows(ROWS, "2026-04-01 01:30:00 UTC+5:30")
    visit(page, "?user=u_204&since=6m", 0)
    page.shows("#period", "6 minutes ago")
    page.driver.get(f"{URL}/audit?where=amount")
    page.shows("#problem", "is not a condition")
    assert page.find("#filters") and not page.all(ROWS)


def nothing_is_cut_off_at_any_width(page):
    visit(page, "", 100)
    for width in [390, 1920, 1280]:
        page.resize(width, 800)
        too_wide = "[...document.querySelectorAll('html, #results, #records td')].filter(it => it.scrollWidth > it.clientWidth + 1)"
        assert page.evaluate(f"{too_wide}.map(it => it.textContent.slice(0, 80))") == [], width


def progress_and_errors_stay_in_view(page):
    page.evaluate("void (window.fetch = () => new Promise((_, reject) => (window.cutOff = reject)))")
    page.press("Show older records")
    assert page.evaluate("scrollY") > 1000 and is_in_view(page, "#progress")
    page.evaluate("cutOff(new TypeError('offline'))")
    page.shows("#problem", "cannot be reached")
    assert is_in_view(page, "#problem")


def read_with_libreoffice(workbook, folder):
    profile = f"-env:UserInstallation={(folder / 'office').as_uri()}"
    as_utf8_csv = "csv:Text - txt - csv (StarCalc):44,34,76"
    command = ["localc", profile, "--headless", "--convert-to", as_utf8_csv, "--outdir", folder, workbook]
    subprocess.run(command, check=True, capture_output=True)
    with open(folder / "audit.csv", encoding="utf-8", newline="") as file:
        return {row["action_id"] or row["event_id"]: row for row in csv.DictReader(file)}


def a_workbook_matches_its_manifest_and_opens(page):
    visit(page, "?since=2026-03-01", DENIALS + 7)
    workbook = page.download("Export", "audit.xlsx")
    page.shows("#exported", f"Exported {DENIALS + 7} rows")
    manifest = json.loads(page.download("Save its manifest", "audit.xlsx.manifest.json").read_text())
    assert (manifest["count"], manifest["sha256"]) == (DENIALS + 7, hashlib.sha256(workbook.read_bytes()).hexdigest())

    rows = read_with_libreoffice(workbook, page.folder)
    assert len(rows) == manifest["count"]
    assert (rows["refund"]["model_output"], rows["get"]["result"]) == (FORMULA, "请帮我申请退款")
    assert str(LONG_NUMBER) in rows["refund"]["args"]
    columns = ["approval", "approver", "approval_reason", "recorded_by"]
    assert [[rows[action][column] for column in columns] for action in ["seen", "covered", "forged"]] == [
        ["approved", "sam", REASON, "router"],
        ["covered by sam's approval of seen", "", "", "router"],
        ["", "", "", "sender"],
    ]


def a_manifest_goes_with_its_export(page):
    page.find("[name=user]").send_keys("nobody")
    page.download("Export", "audit.xlsx")
    page.shows("#exported", "Exported 0 rows")
    page.press("Clear")
    page.counts("#exported button", 0)
    page.download("Export", "audit.xlsx")
    page.counts("#exported button", 1)
    page.press("Sign out")
    page.type(KEY, Keys.ENTER)
    page.counts(ROWS, 100)
    assert not page.all("#exported button")


def the_report_prints_whole(page):
    visit(page, "?kind=admin&tool=reach.policy_set", 1)
    assert "Events of kind: admin" in page.download("Download report", "audit-report.html").read_text()
    visit(page, "?since=2026-03-01", DENIALS + 7)
    page.driver.get(page.download("Download report", "audit-report.html").as_uri())
    page.shows("main", MARKUP, REASON, f"1 of the {DENIALS + 7} actions")
    assert not page.all("img, script")
    pages = page.printed_pages()
    with_denials = [text for text in pages if "Nearest miss" in text]
    assert len(with_denials) > 1 and all("Arguments" in text for text in with_denials), with_denials
    # Each denial has the amount in its arguments and in its nearest miss; one approved call has it too.
    assert len(re.findall(r"\b3000\b", "".join(pages))) == 2 * (DENIALS + 1) + 1
    assert "Finis." in "".join(pages)


def the_newest_check_is_shown(page):
    visit(page, "?user=u_204", 2)
    page.shows("#verdict", "The log verifies")
    page.evaluate("void ([window.realFetch, window.fetch] = [fetch, () => Promise.reject(new TypeError('offline'))])")
    page.press("Verify again")
    page.shows("#verdict", "could not be verified")
    page.evaluate("void (window.fetch = realFetch)")
    page.press("Show records")
    page.counts(ROWS, 2)
    page.shows("#verdict", "could not be verified")

    records.tamper()
    assert "FAILED" in page.download("Download report", "audit-report.html").read_text()
    page.shows("#verification", "does not verify", "tr_ann")
    page.counts(f"{ROWS}.damaged", 1)
    page.press("Sign out")
    page.driver.get("about:blank")
    page.driver.get(f"{URL}/audit?user=u_204#key={KEY}")
    page.shows("#verdict", "does not verify")
    page.shows(f"{ROWS}.damaged", "damaged: changed", "order.refund")
    eventually(lambda: KEY not in page.driver.current_url)


def a_pinned_key_sees_its_part(page):
    page.press("Sign out")
    page.type(os.environ["PINNED_KEY"], Keys.ENTER)
    page.shows("#count", "2 of 2 records")
    page.shows("#verdict", "only part of the log")
    assert not page.all("#findings li")
    page.find(f"{ROWS} button").click()
    page.shows("#record-fields", "Nearest miss", "{amount_lte: 500}")


def main():
    records.send()
    page = Browser(sys.argv[1], Path(sys.argv[2]))
    try:
        for part in [
            only_a_key_that_works_signs_in,
            the_keyboard_finds_and_opens_a_denial,
            every_step_of_a_long_run_opens,
            approvals_and_claims_are_told_apart,
            an_empty_answer_offers_the_near_match,
            links_keep_their_filters,
            nothing_is_cut_off_at_any_width,
            progress_and_errors_stay_in_view,
            a_workbook_matches_its_manifest_and_opens,
            a_manifest_goes_with_its_export,
            the_report_prints_whole,
            the_newest_check_is_shown,
            a_pinned_key_sees_its_part,
        ]:
            part(page)
            assert not page.script_errors, page.script_errors
            print(f"{sys.argv[1]}: {part.__name__.replace('_', ' ')}", flush=True)
    finally:
        page.driver.quit()


if __name__ == "__main__":
    main()
