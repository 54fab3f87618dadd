import litserve
from work import IS_TINY, PORT, WORK, Model

BATCH = 4 if WORK == "photo" else 1


class Api(litserve.LitAPI):
    def setup(self, device):
        self.model = Model()

    def decode_request(self, request):
        return request["x"] if IS_TINY else request["request"].file.read()

    def batch(self, inputs):
        return inputs

    def predict(self, data):
        return self.model.predict(data) if BATCH > 1 else self.model.predict([data])[0]


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=0.002 if BATCH > 1 else 0)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=2, fast_queue=True)
    server.run("127.0.0.1", PORT, num_api_servers=2, log_level="warning", generate_client_file=False)
