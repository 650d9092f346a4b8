"""The worklist, study, gate and pathology pages, in a browser."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from colosight.demo import phantom
from service.actions.accounts import password_link
from tests.support import clinic, evidence, web
from tests.support.clinic import ADENOMA, TINY, examine, scene
from tests.support.studies import work

ALWAYS = ["/", "/live", "/live?room=TOWER", "/gate", "/pathology", "/status", "/audit"]


def faults(page):
    """What axe-core calls serious or critical, and any need to scroll sideways on a tablet."""
    expect(page.locator("h1:visible")).to_be_visible()
    violations = Axe().run(page).response["violations"]
    found = [
        (page.url, violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
    size = page.viewport_size
    page.set_viewport_size(web.TABLET)
    too_wide = page.evaluate("""[document.documentElement, ...document.querySelectorAll(".card")]
        .some((part) => part.scrollWidth > part.clientWidth + 1)""")
    page.set_viewport_size(size)
    return found + [(page.url, "too wide")] * too_wide


def visit(page, paths):
    for path in paths:
        assert page.goto(path).ok
        yield from faults(page)


def test_empty_pages_are_accessible(site, browser):
    link = password_link(site, web.account(site, "reader"), "test")
    with web.tab(browser, site, "administrator", viewport=web.TABLET) as page:
        assert list(visit(page, [*ALWAYS[:5], "/login", link])) == []


def test_full_pages_are_accessible(full, browser):
    studies = [f"/studies/{study}" for study in (full.held, full.flagged, full.polyps)]
    with web.tab(browser, full.store, "administrator") as page:
        others = ["/gate/1/overdue", "/pathology/jars/1", "/patients/1"]
        assert list(visit(page, [*ALWAYS, *others, *studies])) == []
        page.get_by_title("Enlarge").first.click()
        assert faults(page) == []


def test_markup_and_formulas_in_names_stay_text(full, browser):
    with web.tab(browser, full.store, "clinician") as page:
        page.on("dialog", lambda _: pytest.fail("a name was run"))
        for name in ("<script>alert(1)</script>", "=1+1"):
            page.goto("/")
            page.get_by_role("searchbox").fill(name)
            page.keyboard.press("Enter")
            page.wait_for_url("**/?q=*")
            page.get_by_role("link", name=name).click()
            expect(page.locator("h1")).to_have_text(name)
            page.get_by_role("link", name="All examinations").click()
            expect(page.locator("h1")).to_have_text(name)
        page.goto("/pathology")
        expect(page.get_by_text("<i>see the addendum</i>")).to_be_visible()


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save and send").click()


def test_many_edits_make_one_revision(site, browser):
    views = scene(0), scene(1, ADENOMA), scene(2, ADENOMA), scene(3, TINY, look=1)
    study_id = examine(site, "Example", "A", *views, scene(4, TINY, look=2))
    reader = web.client(site, "reader")
    with web.tab(browser, site, "clinician") as page:
        page.goto(f"/studies/{study_id}")
        first, second, third = (page.locator(f"#lesion-{number}") for number in (1, 2, 3))
        third.get_by_label("Site").select_option("rectum")
        third.get_by_label("Size in mm").fill("4.5")
        third.get_by_text("Merge, split or reject").click()
        third.get_by_label("Merge lesion 3").select_option("2")
        second.get_by_label("What was done").select_option("resected")
        first.get_by_label("Pathology").select_option("adenoma")
        first.get_by_text("Merge, split or reject").click()
        first.get_by_role("group", name="Capture 3").get_by_label("Another polyp").check()
        page.get_by_label("Lynch syndrome").check()

        page.get_by_role("button", name="Capture 1 None detected").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Add a missed lesion").check()
        area = dialog.locator(".picture").bounding_box()
        page.mouse.move(area["x"] + area["width"] / 2, area["y"] + area["height"] / 2)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] * 0.7, area["y"] + area["height"] * 0.7)
        page.mouse.up()
        dialog.get_by_role("button", name="Done").click()
        expect(page.get_by_text("8 unsaved changes")).to_be_visible()
        save(page)

        work(site)
        expect(page.get_by_text("Revision 2")).to_be_visible()
        study = reader.get(f"/api/v1/studies/{study_id}").json()
        findings, field = study["findings"], phantom.field(clinic.SIZE)
        keys = ("number", "site", "size_mm", "done", "histology")
        assert [[lesion[key] for key in keys] for lesion in findings["lesions"]] == [
            [1, None, None, None, "adenoma"],
            [2, "rectum", 4.5, "resected", None],
            [4, None, None, None, None],
            [5, None, None, None, None],
        ]
        assert (len(study["revisions"]), findings["exclusions"]) == (2, ["Lynch syndrome"])
        corner = findings["frames"][0]["outlines"][0]["box"][:2]
        assert corner == pytest.approx([field.x + field.width / 2, field.height / 2], abs=2)

        second.get_by_text("Merge, split or reject").click()
        second.get_by_label("Not a lesion").check()
        save(page)
        expect(second).to_have_count(0)


def test_a_save_over_someone_elses_is_refused_and_keeps_what_was_typed(site, browser):
    study_id = examine(site, "Example", "A", scene(3, TINY))
    with web.tab(browser, site, "clinician") as page:
        page.goto(f"/studies/{study_id}")
        theirs = {"version": 0, "edits": [{"kind": "size", "lesions": [1], "size_mm": 8}]}
        web.client(site, "other", "clinician").post(
            f"/api/v1/studies/{study_id}/edits", json=theirs
        )
        page.get_by_label("Size in mm").fill("3")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Someone else has changed this study")
        expect(page.get_by_label("Size in mm")).to_have_value("3")


def test_a_save_that_a_proxy_turns_away_says_so(site, browser):
    study_id = examine(site, "Example", "A", scene(3, TINY))
    with web.tab(browser, site, "clinician") as page:
        page.goto(f"/studies/{study_id}")
        page.route("**/edits", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"))
        page.get_by_label("Size in mm").fill("3")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("may not have been saved")


def test_a_reader_can_toggle_layers_and_change_nothing(full, browser):
    with web.tab(browser, full.store, "reader") as page:
        page.goto(f"/studies/{full.flagged}")
        lesion = page.locator("#lesion-1")
        expect(lesion.locator("polygon")).to_be_visible()
        expect(lesion.get_by_alt_text("Heat map")).to_be_hidden()
        page.get_by_role("button", name="Outlines", exact=True).click()
        page.get_by_role("button", name="Heat map", exact=True).click()
        expect(lesion.locator("polygon")).to_be_hidden()
        expect(lesion.get_by_alt_text("Heat map")).to_have_js_property("naturalHeight", 360)
        expect(page.locator("main :is(input, select):enabled")).to_have_count(0)


def test_the_score_never_appears_without_the_demonstration_warning(full):
    reader = web.client(full.store, "reader")
    patient = reader.get(f"/api/v1/studies/{full.flagged}").json()["patient"]["id"]
    for path in ("/", f"/studies/{full.flagged}", f"/patients/{patient}"):
        text = reader.get(path).text
        assert "Malignant-appearing" in text
        assert "demonstration model, not trained on pathology" in text


def test_jars_are_matched_a_hold_is_settled_and_the_strategy_suspended(full, browser):
    with web.tab(browser, full.store, "clinician") as page:
        page.goto("/pathology")
        jar = page.get_by_role("article").filter(has_text="Jar B")
        jar.get_by_label("Lesion 1").check()
        jar.get_by_role("button", name="Match").click()
        expect(jar).to_have_count(0)
        unread = page.get_by_role("article").filter(has_text="addendum")
        unread.get_by_label("Cancer").check()
        unread.get_by_role("button", name="Save").click()
        expect(unread).to_have_count(0)
        page.get_by_role("link", name="1 result is of an examination that isn’t here").click()
        homeless = page.get_by_role("article").filter(has_text="X-404")
        for accession in ("A-404", "A-2"):
            homeless.get_by_placeholder("Accession").fill(accession)
            with page.expect_navigation():
                homeless.get_by_role("button", name="Find").click()
            expect(homeless).to_contain_text(accession)
        homeless.get_by_label("Lesion 1").check()
        homeless.get_by_role("button", name="Match").click()
        expect(homeless).to_contain_text("Matched to lesion 1")

        page.goto("/gate")
        expect(page.get_by_text("Misses: 2")).to_be_visible()
        expect(page.get_by_text("The gate is closed")).to_be_visible()
        page.get_by_role("button", name="Suspend").click()
        page.get_by_role("dialog").get_by_role("button", name="Suspend").click()
        expect(page.get_by_text("Suspended")).to_be_visible()

        page.goto("/?attention=true")
        page.get_by_role("link", name="Resolve").click()
        page.get_by_role("button", name="Withdraw it").click()
        page.get_by_role("dialog").get_by_role("button", name="Withdraw it").click()
        expect(page.get_by_text("1 further capture withdrawn")).to_be_visible()


def test_an_administrator_moves_a_matched_jar_and_must_say_why(site, browser):
    polyps = scene(3, TINY), scene(1, ADENOMA, look=1)
    study_id = examine(site, "Example", "A", *polyps, ImageComments="rectum 3 mm")
    evidence.report(site, "A,1,TA", header="accession,lesion,histology")
    assert "Move the jar" not in web.client(site, "clinician").get("/pathology/jars/1").text
    with web.tab(browser, site, "administrator") as page:
        page.goto(f"/studies/{study_id}")
        page.get_by_role("link", name="Move or correct").click()
        page.get_by_label("Lesion 1").uncheck()
        page.get_by_label("Lesion 2").check()
        page.get_by_role("button", name="Move the jar").click()
        expect(page.get_by_label("say why")).to_be_focused()
        assert evidence.tally(site) == (1, 1)
        page.keyboard.type("Labels swapped")
        page.get_by_role("button", name="Move the jar").click()
        expect(page.get_by_text("Re-matched jar 1 to lesion 2. Labels swapped")).to_be_visible()
    assert evidence.tally(site) == (0, 0)


def test_a_jar_of_a_doubtful_examination_is_shown_beside_it(site, browser):
    examine(site, "Example", "A", scene(3, TINY), ImageComments="rectum 3 mm")
    absent = (f"X{number},,HP" for number in range(12))
    evidence.report(site, *absent, "A,typo,TA", header="accession,patient_id,histology")
    with web.tab(browser, site, "clinician") as page:
        page.goto("/gate")
        page.get_by_role("link", name="1 polyp counts as a miss until its jar is matched").click()
        expect(page.get_by_role("article")).to_contain_text("ID P-A")
        page.get_by_role("button", name="None of these").click()
        page.get_by_role("dialog").get_by_role("button", name="None of these").click()
        expect(page.get_by_text("No jar needs you")).to_be_visible()
        page.get_by_role("link", name="12 results").click()
        page.get_by_role("button", name="Dismiss").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Dismiss").click()
        expect(page.get_by_role("heading", name="11 results")).to_be_visible()
    assert evidence.tally(site) == (0, 0)


def test_overdue_results_are_named_before_the_strategy_is_enabled(site, browser):
    evidence.examine(site, "late", days_ago=45)
    with web.tab(browser, site, "administrator") as page:
        page.goto("/gate")
        page.get_by_role("button", name="Enable").click()
        expect(page.get_by_role("dialog")).to_contain_text("1 result is overdue")
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("link", name="no result for over 30 days").click()
        expect(page.get_by_role("link", name="late, lesion 1")).to_be_visible()
