"""Opens our results in OHIF, from Orthanc, in headless Chromium. It needs OHIF's 200 MB build:

    npm pack @ohif/app@3.13.2 && tar xzf ohif-app-3.13.2.tgz
    python -m tests.viewers.ohif package/dist screenshots

It fails on any error in the page, or if an SR's outlines aren't drawn.
"""

import json
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
from playwright.sync_api import expect, sync_playwright
from pydicom import dcmread

from colosight.demo import phantom
from service.store.tables.studies import Study
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.stores import new_store
from tests.support.studies import SIZE, ScriptedPipeline, finding, receive, seen, study_id, work
from tests.support.video import video_capture

SOURCE = {
    "wadoUriRoot": "/wado",
    "qidoRoot": "/dicom-web",
    "wadoRoot": "/dicom-web",
    "imageRendering": "wadors",
    "thumbnailRendering": "wadors",
    "enableStudyLazyLoad": True,
    "bulkDataURI": {"enabled": True},
}
CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": SOURCE,
        }
    ],
}


class Site(SimpleHTTPRequestHandler):
    """OHIF's files and Orthanc's DICOMweb, under one origin."""

    def do_GET(self):
        if self.path.startswith("/dicom-web"):
            headers = {name: self.headers[name] or "*/*" for name in ("Accept", "Host")}
            request = urllib.request.Request(self.server.orthanc + self.path, headers=headers)
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request
                ) as r:
                    self.reply(r.read(), r.headers["Content-Type"])
            except urllib.error.HTTPError as error:
                self.send_error(error.code)
        elif self.path == "/app-config.js":
            self.reply(f"window.config = {json.dumps(CONFIG)}".encode(), "text/javascript")
        else:
            self.path = "/" if self.path.startswith("/viewer") else self.path
            with suppress(ConnectionError):
                super().do_GET()

    def reply(self, body, kind):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def found(polyp, look):
    box = phantom.polyp_box(polyp, SIZE)
    centre, reach = (box.x + box.width // 2, box.y + box.height // 2), box.width // 2
    ring = cv2.ellipse2Poly(centre, (reach, reach), 0, 0, 340, 20).tolist()
    return replace(finding(0.95 if polyp.neoplastic else 0.03, look=look, box=box), outline=ring)


def studies(folder, orthanc):
    """A positive, a negative and a video study in Orthanc, each with its UID and outlines."""
    store = new_store(folder / "site", destinations=[orthanc.address])
    polyps = [phantom.ADENOMA, phantom.HYPERPLASTIC]
    both = seen(*map(found, polyps, (0, 1)))
    picture = phantom.frame(1, polyps, size=SIZE)
    video_capture(folder / "clip.dcm", [picture] * 50)
    for name, datasets, results, outlines in (
        ("positive", phantom.study([phantom.frame(size=SIZE), picture]), [seen(), both], 2),
        ("negative", phantom.study([phantom.frame(size=SIZE)]), [], 0),
        ("video", [dcmread(folder / "clip.dcm")], [both] * 100, 2),
    ):
        orthanc.upload(*datasets)
        for dataset in datasets:
            receive(store, dataset)
        work(store, pipeline=ScriptedPipeline(*results))
        with store.read() as session:
            study = session.get(Study, study_id(store, datasets[0]))
            for result in study.reports[-1].results:
                orthanc.request("/instances", store.spool.path(result.path).read_bytes())
        yield name, datasets[0].StudyInstanceUID, outlines


def look(browser, url, name, outlines, out):
    page, errors = browser.new_page(viewport={"width": 1500, "height": 900}), []
    page.route(
        lambda address: not address.startswith(("http://127.0.0.1", "blob:")),
        lambda route: route.abort(),
    )
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
    page.goto(url)
    for title in ("summary and findings", "structured report"):
        page.get_by_text(title).first.wait_for(timeout=60_000)
        page.wait_for_timeout(3000)
        page.get_by_text(title).first.dblclick()
        page.wait_for_timeout(4000)
        page.screenshot(path=out / f"{name}-{title.split()[0]}.png")
    if outlines:
        expect(page.locator(".svg-layer polyline, .svg-layer path").first).to_be_visible()
    else:
        expect(page.get_by_text("No lesion detected").first).to_be_visible()
    expect(page.get_by_text("Something went wrong")).to_have_count(0)
    assert not errors, errors
    page.close()


def main(dist, out):
    out.mkdir(parents=True, exist_ok=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=dist))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with Orthanc() as orthanc, tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        server.orthanc = orthanc.url
        software = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        browser = driver.chromium.launch(executable_path=program("chromium"), args=software)
        for name, uid, outlines in studies(Path(folder), orthanc):
            url = f"http://127.0.0.1:{server.server_port}/viewer?StudyInstanceUIDs={uid}"
            look(browser, url, name, outlines, out)
            print(f"{name}: opened with no error")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
