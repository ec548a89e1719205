import re

from docs.make_screenshots import IMAGES, perform_walkthrough


def test_walkthrough_produces_documented_screenshots(driver):
    image_names = re.findall(r"images/(\w+)\.png", (IMAGES.parent / "walkthrough.md").read_text("utf-8"))
    assert list(perform_walkthrough(driver, driver.home_url)) == image_names
    assert driver.read_text("#signed") == "Signed off"
