"""`booster service` with a store whose manifests are private."""

import pytest

from booster_cmd_models.pull import pull
from booster_cmd_service import service
from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings
from booster_core._hooks.registry import Plugins
from support.core import open_store


def test_an_account_that_cannot_read_the_manifests_is_refused(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(service, "_install_paths", list)  # whoever may read this checkout
    store, plugins = open_store(), Plugins()
    pull(str(tiny), store)
    for folder in store.root, store.root.parent:
        folder.chmod(0o777)
    planned = service.Service(Deployment({}, plugins), "daemon")
    with pytest.raises(InvalidSettings, match=r"chown -R daemon: /.*/models/manifests$"):
        planned.sandbox.prepare(planned.account)
