"""The wheel contains every file that the command needs, in any working directory."""

import os
import subprocess
import sys
import sysconfig

from tests.support.dashboard_client import DashboardClient


def test_installed_command_finds_package_data(tmp_path, pytestconfig):
    target = tmp_path / "installed"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", *install, pytestconfig.rootpath], check=True)
    # Without `site`, the libraries are still found and the editable install of the checkout is not.
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", target / "bin/ebm-workbench", "serve", "--no-browser", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": path, "EBM_WORKBENCH_HOME": str(tmp_path / "home")}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page = DashboardClient(server.stdout.readline().split()[-1]).open_page("?home")
            for asset in (pytestconfig.rootpath / "assets").rglob("*.*"):
                response = page.http.get(page.url + asset.relative_to(pytestconfig.rootpath).as_posix())
                assert response.content == asset.read_bytes()
            assert page.open_page(
                page.send_command("open_example", name="diabetes").effects["go"]
            ).apply_shift("Installed")
            assert "Installed" in page.download_export(to="report").text
        finally:
            server.kill()
