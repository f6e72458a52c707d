"""With the role's defaults anyone pulls, and only a login pushes."""

import json

REQUEST = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request(*sys.argv[2:])
print(connection.getresponse().status)
"""


def test_a_user_can_pull_and_cannot_push_or_delete(lab, push_tiny):
    def status(port, method, path):
        url = f"/v2/{tag.split('/')[1]}/k2box/{path}"
        return int(lab.run(f"python3 - {port} {method} {url}", stdin=REQUEST).stdout)

    tag = push_tiny(lab)
    digest = json.loads(lab.run(f"k2box pull --json {tag}").stdout)["digest"]
    writes = [
        ("POST", "blobs/uploads/"),
        ("PUT", "manifests/a40"),
        ("DELETE", f"manifests/{digest}"),
    ]
    assert [status(lab.machines.registry_port, *write) for write in writes] == [405] * 3
    assert [status(lab.machines.push_port, *write) for write in writes] == [401] * 3
    for secret in ("password", "htpasswd"):
        denied = lab.run(f"cat /etc/docker/registry/k2box/{secret}", check=False)
        assert "Permission denied" in denied.stderr
