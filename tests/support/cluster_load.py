"""Keep-alive callers that check every answer. They run as a process of their own, on the test network.

It is given its plan as JSON, stops when its input closes or its bounds are reached, and prints a tally.
"""

import http.client
import json
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

MAX_SECONDS, MAX_REQUESTS = 600, 200_000


def http_caller(url, plan):
    """Never retries, and reconnects only when the last reply has told it to."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    headers = {"Authorization": f"Bearer {plan['token']}"}
    photo = Path(plan["photo"]).read_bytes() if "photo" in plan else None

    def call(number):
        body = photo or json.dumps([number, 1, -2]).encode()
        kind = {"Content-Type": "image/jpeg" if photo else "application/json"}
        try:
            connection.request("POST", f"/v1/models/{plan['model']}/predict", body, headers | kind)
            reply = connection.getresponse()
            content = reply.read()
        except BaseException:
            connection.close()
            raise
        assert reply.status == 200, content
        return json.loads(content)["result"]

    return call


def grpc_caller(url, plan):
    import numpy as np
    from tritonclient.grpc import InferenceServerClient, InferInput

    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    client = InferenceServerClient(urlsplit(url).netloc, channel_args=options)

    def call(number):
        tensor = InferInput("x", [1, 3], "FP32").set_data_from_numpy(np.float32([[number, 1, -2]]))
        headers = {"authorization": f"Bearer {plan['token']}"}
        reply = client.infer(plan["model"], [tensor], headers=headers, client_timeout=60)
        return json.loads(reply.as_numpy("result")[0])

    return call


def main():
    plan = json.loads(sys.argv[1])
    stop, lock = threading.Event(), threading.Lock()
    tally = {"failed": [], "wrong": [], "right": Counter(), "replicas": Counter(), "releases": Counter()}
    makers = {"http": http_caller, "grpc": grpc_caller}
    callers = [(protocol, makers[protocol](url, plan)) for protocol, url in plan["callers"]]
    started = time.monotonic()

    def keep_calling(protocol, call):
        for number in range(plan.get("requests", MAX_REQUESTS)):
            if stop.wait(plan.get("pause", 0)) or time.monotonic() - started > plan.get(
                "seconds", MAX_SECONDS
            ):
                return
            try:
                result = call(number)
            except Exception as error:
                tally["failed"].append(f"{protocol} at {time.monotonic() - started:.1f} s: {error!r} {error}")
                stop.wait(0.2)
                continue
            with lock:
                if "label" in plan:
                    is_right = result[0]["label"] == plan["label"]
                else:
                    is_right = result["y"] == [2 * number, 2, -4]
                    tally["replicas"][result["replica"]] += 1
                    tally["releases"][result["release"]] += 1
                tally["right"][protocol] += is_right
                tally["wrong"] += [result] * (not is_right)

    threading.Thread(target=lambda: (sys.stdin.read(), stop.set()), daemon=True).start()
    threads = [threading.Thread(target=keep_calling, args=caller) for caller in callers]
    for thread in threads:
        thread.start()
    print("calling", flush=True)
    for thread in threads:
        thread.join()
    print(json.dumps(tally | {"seconds": time.monotonic() - started}), flush=True)
    stop.wait(MAX_SECONDS)


if __name__ == "__main__":
    main()
