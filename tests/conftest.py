import locale
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _same_locale_for_each_test():
    """ITK's DICOM writer leaves the process in the C locale, where later tests would read text as ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(scope="session")
def shared_data():
    """The public data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Headless Firefox that can reach no host. Downloads go to `browser.downloads`."""
    from selenium import webdriver

    driver, firefox = shutil.which("geckodriver"), Path(sys.prefix, "bin", "FirefoxApp", "firefox")
    if not (driver and firefox.exists()):
        pytest.skip("needs the Firefox and geckodriver of environment.yml")
    downloads = tmp_path_factory.mktemp("downloads")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(firefox)
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    # Firefox would look for GTK and X11 only among the machine's own libraries.
    environment = os.environ | {"LD_LIBRARY_PATH": f"{firefox.parent}:{Path(sys.prefix, 'lib')}"}
    with webdriver.Firefox(options, webdriver.FirefoxService(driver, env=environment)) as opened:
        opened.set_window_size(1200, 900)
        opened.downloads = downloads
        yield opened
