"""Programs that are installed on the server work in the sandbox."""

import shutil

import pytest
from PIL import Image

from tests.gate.sandbox.fixtures import put

PARENT = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version>"
POM = f"""<project><modelVersion>4.0.0</modelVersion><parent>{PARENT}<relativePath/></parent>
<artifactId>child</artifactId>
<repositories><repository><id>central</id><url>http://{{}}/</url></repository></repositories>
</project>"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def test_a_socket_fits_in_the_temporary_folder(bubblewrap):
    site = bubblewrap.site(private=bubblewrap.data / ("long" * 30))
    bind = "import socket, tempfile; socket.socket(socket.AF_UNIX).bind(tempfile.mktemp())"
    assert bubblewrap.run(f"python3 -c '{bind}'", site).exit_code == 0


def test_private_settings_stay_hidden(host):
    private = "/etc/maven/settings.xml /etc/shadow /etc/ssh/ssh_config /etc/machine-id /etc/environment"
    assert host.run(f"for file in {private}; do cat $file &>/dev/null && echo $file; done").output == ""


@pytest.mark.processes
@needs("chromium")
def test_debians_chromium_takes_a_screenshot(bubblewrap):
    put(bubblewrap.workspace / "page.html", "<body style='background: red'>")
    result = bubblewrap.run("chromium --headless --no-sandbox --no-proxy-server --screenshot=page.png page.html")
    assert result.exit_code == 0, result.output
    with Image.open(bubblewrap.workspace / "page.png") as image:
        assert image.getpixel((5, 5))[:3] == (255, 0, 0)


@pytest.mark.processes
@needs("mvn")
def test_maven_fetches_through_the_proxy_into_its_home_and_keeps_the_boards_options(bubblewrap, address, tmp_path):
    path = "shop/parent/1/parent-1.pom"
    parent = f"<project><modelVersion>4.0.0</modelVersion>{PARENT}<packaging>pom</packaging></project>"
    put(tmp_path / "served" / path, parent)
    put(bubblewrap.workspace / "pom.xml", POM.format(address))
    site = bubblewrap.site(hosts=(address,), variables={"MAVEN_OPTS": "-showversion"})
    result = bubblewrap.run("mvn --batch-mode validate", site)
    assert result.exit_code == 0, result.output
    assert "Runtime Environment" in result.output
    assert (site.scratch / ".m2/repository" / path).read_text() == parent
