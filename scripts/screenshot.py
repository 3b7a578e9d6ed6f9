"""Retake docs/report.png from a store's latest run. Needs `chromium` on the PATH."""

import argparse
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from sweepstone.report.html import write_report
from sweepstone.store import Store

WIDTH = 1280


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs" / "report.png")
    parser.add_argument("--charts", type=int, default=4, help="how many charts the picture ends after")
    arguments = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("no `chromium` on the PATH")
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        write_report(Store(arguments.store), path := Path(folder, "report.html"))
        page = browser.new_page(
            offline=True, viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5
        )
        page.set_default_timeout(180_000)
        page.goto(path.as_uri())
        page.wait_for_selector("#charts[aria-busy=false]")
        last = page.locator("figure").all()[: arguments.charts][-1].bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 10}
        page.screenshot(path=arguments.output, full_page=True, clip=clip)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
