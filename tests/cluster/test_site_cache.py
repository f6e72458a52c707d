"""The play fills the site cache, which users read and cannot write."""

import json
import os


def test_listed_tags_are_converted_once_for_all_nodes_and_users(lab, push_tiny):
    tag = push_tiny(lab)

    def play(**variables):
        return lab.play("--tags=site_cache", site_cache_images=[tag], **variables)

    assert play().changed == 1
    assert play().changed == 0
    pulled = json.loads(lab.run(f"k2box pull --json {tag}", on="node2").stdout)
    assert pulled["path"].startswith("/shared/k2box/") and not pulled["changed"]
    versions = lab.run(f"srun --nodes=2 apptainer exec {pulled['path']} cat /version").stdout
    assert versions.split() == [tag.split("/")[1]] * 2
    for path in (pulled["path"], os.path.dirname(pulled["path"]), "/shared/k2box"):
        assert lab.run(f"test -w {path}", check=False).returncode == 1
