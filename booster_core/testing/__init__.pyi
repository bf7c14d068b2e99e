from ._backend_suite import BackendSuite as BackendSuite
from ._drafter_suite import DrafterSuite as DrafterSuite
from ._fake_backend import FakeBackend as FakeBackend
from ._frontend_suite import FrontendSuite as FrontendSuite
from ._prompt_format_suite import PromptFormatSuite as PromptFormatSuite
from ._sampler_suite import SamplerSuite as SamplerSuite
from ._tiny_model import write_tiny_model as write_tiny_model
