"""The live view."""

from playwright.sync_api import expect

from service.actions import accounts, gate
from service.clinical.gate import Outcome
from tests.support import clinic, web
from tests.support.clinic import ADENOMA, CLUSTER, TINY, scene
from tests.support.programs import free_port
from tests.support.stores import new_store

ROOM, UID = "/live?room=TOWER", "2.25.2.1"


def capture(store, shown, name="Example^Live", uid=UID, sender="TOWER", **attributes):
    """One more capture of a procedure."""
    return clinic.examine(
        store, name, uid, shown, sender=sender, StudyInstanceUID=uid, **attributes
    )


def tap(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).click()


def arrived(page, text):
    """Wait for a capture, and then for the moment in which a tap would be taken for a slip."""
    expect(page.locator(".news")).to_contain_text(text)
    page.wait_for_timeout(450)


def test_two_taps_place_a_cluster_and_the_verdict_follows_the_gate(full, browser):
    with web.tab(browser, full.store, "clinician", viewport=web.TABLET) as page:
        page.goto(ROOM)
        arrived(page, "Lesions 2, 3, 4")
        tap(page, "Rectum", "3")
        expect(page.locator(".verdict.leave")).to_contain_text("may be left")
        expect(page.locator(".lesions").get_by_text("Rectum, 3 mm")).to_have_count(3)
        expect(page.locator(".lesions").get_by_text("No site or size")).to_have_count(1)

        tap(page, "Record as not resected")
        expect(page.get_by_role("button", name="Not resected", pressed=True)).to_be_visible()
        assert len(gate.cases(full.store, 1, [Outcome.NOT_RESECTED])) == 3

        page.get_by_role("button", name="Lesion 4").click()
        expect(page.locator(".news h2")).to_have_text("Lesion 4")
        tap(page, "7")
        expect(page.locator(".verdict")).to_contain_text("over 5 mm")
        expect(page.locator(".lesions").get_by_text("May be left")).to_have_count(2)
        gate.suspend(full.store, "elsewhere")
        expect(page.locator(".lesions").get_by_text("May be left")).to_have_count(0)


def test_a_new_capture_takes_the_screen_and_its_gravest_call_leads(site, browser):
    with web.tab(browser, site, "clinician") as page:
        page.goto(ROOM)
        expect(page.get_by_text("Ready for the next patient")).to_be_visible()
        study_id = capture(site, scene(3, TINY))
        arrived(page, "Non-neoplastic appearance")
        tap(page, "Landmark")
        expect(page.locator(".news")).to_contain_text("marked: landmark")

        capture(site, scene(4, *CLUSTER[1:], ADENOMA, look=1))
        arrived(page, "Lesion 4")
        expect(page.locator(".news .call")).to_have_text("Neoplastic appearance")
        tap(page, "End procedure")
        page.get_by_role("dialog").get_by_role("button", name="End procedure").click()
        expect(page.get_by_text("Ready for the next patient")).to_be_visible()
        assert "Example" not in page.content()
    clinic.work(site)
    assert (
        len(web.client(site, "reader").get(f"/api/v1/studies/{study_id}").json()["revisions"]) == 1
    )


def test_a_tap_that_meets_a_new_capture_is_not_used(site, browser):
    with web.tab(browser, site, "clinician") as page:
        page.goto(ROOM)
        page.evaluate("""new MutationObserver((_, observer) => {
            const button = document.querySelector(".sizes button");
            if (button) { observer.disconnect(); button.click(); }
        }).observe(panel, {childList: true})""")
        study_id = capture(site, scene(3, TINY))
        expect(page.get_by_text("that tap was not used")).to_be_visible()
    assert web.client(site, "reader").get(f"/api/v1/studies/{study_id}").json()["version"] == 0


def test_the_screen_goes_blank_when_idle(serve, browser):
    store = serve(web={"live_idle_seconds": 2})
    with web.tab(browser, store, "reader") as page:
        page.goto(ROOM)
        capture(store, scene(0))
        expect(page.get_by_role("heading", name="Example, Live")).to_be_visible()
        expect(page.get_by_text("Ready for the next patient")).to_be_visible()
        assert "Example" not in page.content()


def test_a_lost_connection_or_login_is_plain_and_hides_the_patient(tmp_path, browser):
    store = new_store(tmp_path, http_port=free_port())
    capture(store, scene(1, ADENOMA))
    server = web.serving(store)
    server.__enter__()
    with web.tab(browser, store, "reader") as page:
        try:
            page.goto(ROOM)
            expect(page.locator(".news")).to_contain_text("Neoplastic appearance")
        finally:
            server.__exit__(None, None, None)
        expect(page.get_by_text("Connection lost")).to_be_visible()
        assert "Example" not in page.content()
        with web.serving(store):
            expect(page.get_by_role("heading", name="Example, Live")).to_be_visible()
            accounts.revoke(store, "reader", "test")
            expect(page.get_by_text("You are logged out")).to_be_visible()
            assert "Example" not in page.content()


def test_a_room_shows_its_own_tower_only_and_nothing_of_a_held_study(site):
    def shown(room):
        return web.client(site, "reader").get(f"/api/v1/live?room={room}").json()["procedure"]

    own = capture(site, scene(0), StationName="ROOM1")
    capture(site, scene(0), "Example^Forwarded", "2.25.3.1", "PACS", StationName="ROOM1")
    assert shown("TOWER")["study_id"] == shown("ROOM1")["study_id"] == own
    assert shown("ROOM2") is None
    assert "Check its spelling" in web.client(site, "reader").get("/live/panel?room=ROOM2").text
    capture(site, scene(1), PatientID="someone else")
    assert shown("TOWER")["held"]
    assert shown("TOWER")["findings"] is None


def test_a_tower_that_is_not_marked_live_gets_its_calls_while_it_is_watched(serve):
    store = serve(quiet_seconds=60)
    reader = web.client(store, "reader")
    reader.get("/api/v1/live?room=PLAIN")
    capture(store, scene(1, ADENOMA), sender="PLAIN")
    [lesion] = reader.get("/api/v1/live?room=PLAIN").json()["procedure"]["findings"]["lesions"]
    assert lesion["call"]["neoplastic"]
