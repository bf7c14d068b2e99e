"""A frontend in this process, for tests that script the Engine."""

from booster_config_file.deployment import Deployment
from booster_core import FrontendSetup, LocalEngine, ServerLimits
from booster_core._server.app import build_app
from booster_core._server.browsers import BrowserRules
from booster_core._server.gate import ServerGate
from booster_core._server.keys import Keys
from booster_core._server.server import make_frontends, with_builtin_routes


def open_gate():
    gate = ServerGate(Keys(), ServerLimits())
    gate.open()
    return gate


def all_frontends(plugins, folder):
    """Every frontend that a server would have, the built-in ones too. None is started."""
    engine, gate = LocalEngine(), open_gate()
    shared = {"engine": engine, "gate": gate, "server_id": "walk", "folder": folder}
    options = Deployment({}, plugins).frontend_options()
    setups = {name: FrontendSetup(options=each, **shared) for name, each in options.items()}
    frontends = make_frontends(setups, plugins)
    assert frontends.keys() == plugins.offers("frontend").keys()
    return with_builtin_routes(frontends, engine, gate, plugins)


def app_of(frontend):
    return build_app({"tested": frontend}, open_gate(), BrowserRules((), None))
