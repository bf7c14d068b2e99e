"""The core's private functions that take the plugin registry, with one filled in."""

import asyncio

from booster_cmd_models.library import LocalLibrary
from booster_cmd_models.store import WritableStore
from booster_config_file.deployment import Deployment
from booster_core._hooks.registry import Plugins
from booster_core._models import backend_loading, backends, files
from booster_core._models import locate as locating

PLUGINS = Plugins()


def read_model_file(path):
    return files.read_model_file(path, PLUGINS)


def read_keys(flags, api_file, admin_file):
    files = {"api_key_file": api_file, "admin_key_file": admin_file}
    return Deployment(flags | files, PLUGINS).keys()


def read_tls(certificate, key):
    return Deployment({"tls_cert": certificate, "tls_key": key}, PLUGINS).tls()


def open_store(root=None, plugins=None):
    return WritableStore(root, plugins=plugins or Plugins())


def open_library(store, changed=lambda: None, find=None):
    """A Library with no Engine behind it."""
    find = find or store.find
    return LocalLibrary(store, find, changed, lambda name: None, lambda: asyncio.sleep(0))


def locate(name, in_store=None):
    return locating.locate(name, in_store or open_store())


def start_backend(plugins, file, settings):
    """Load a model into this process, with the best backend for text."""
    headers = locating.read_companions(file, settings, open_store(plugins=plugins))
    free_bytes = backend_loading.free_memory_bytes()
    survey = backends.survey_backends(plugins, headers, settings, free_bytes)
    return backend_loading.start_backend(plugins, headers, backends.plan_load(survey, free_bytes))


def backend_setup(path, settings, options, *, threads=1, free_bytes=2**33):
    """A setup for calling a backend's factory directly."""
    headers = locating.read_companions(read_model_file(path), settings, open_store(None, PLUGINS))
    return backends.PlannedSetup(
        file=headers.model,
        projector_file=headers.projector,
        adapter_files=headers.adapters,
        settings=settings,
        options=options,
        threads=threads,
        free_bytes=free_bytes,
        cache_folder=backends.home() / "cache",
    )
