"""Generated requests to every route of the Agent Server protocol, the same ones each time."""

import httpx
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

QUICK = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}


def server_errors(url, headers, real, graph, *, under="/langgraph/", examples=8, start=0):
    """Most requests name `real` ids and the `graph`, so that they get past the first checks."""
    document = httpx.get(f"{url}/langgraph/openapi.json", trust_env=False).json()
    valid = {"assistant_id": graph, "graph_id": graph, "schedule": "0 0 1 7 *", "after_seconds": 0}
    faults = []

    @seed(start)
    @settings(max_examples=examples, phases=[Phase.generate], **QUICK)
    @given(data=st.data())
    def fuzz(operation, data):
        mode = data.draw(st.sampled_from(schemathesis.GenerationMode))
        case = data.draw(operation.as_strategy(generation_mode=mode) | operation.as_strategy())
        if case.method != "DELETE" and data.draw(st.integers(0, 3)) < 3:
            case.path_parameters = {name: real[name] for name in case.path_parameters or ()}
            if isinstance(case.body, dict):
                case.body |= {name: valid[name] for name in valid.keys() & case.body.keys()}
        sent = case.as_transport_kwargs(base_url=url, headers=dict(headers))
        with requests.request(**sent, stream=True, timeout=90) as response:  # a stream never ends
            if response.status_code >= 500:
                faults.append(
                    (response.status_code, case.method, sent["url"], case.query, case.body)
                )

    for found in schemathesis.openapi.from_dict(document).get_all_operations():
        if found.ok().path.startswith(under):
            fuzz(found.ok())
    return faults
