from contextlib import closing, contextmanager

from decision_cli.serving.background import listen, serving
from decision_cli.serving.proxy import Proxy
from decision_client.connections import ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection


@contextmanager
def proxy_to(sagemaker_url):
    with (
        closing(
            SageMakerConnection("router", ConnectionOptions(endpoint_url=sagemaker_url))
        ) as connection,
        listen(0) as listener,
        serving(Proxy(connection, lambda _error: None).application(), listener) as url,
    ):
        yield url
