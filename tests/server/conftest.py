import pytest

from hermes_xml.server.log import logger


@pytest.fixture
def log(caplog):
    logger.addHandler(caplog.handler)  # vLLM's logger does not propagate
    yield caplog
    logger.removeHandler(caplog.handler)
