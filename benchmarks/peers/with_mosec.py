import json

from mosec import Server, Worker
from work import IS_TINY, WORK, Model

BATCH = {"tiny": 8, "photo": 4, "12mp": 1}[WORK]


class Inference(Worker):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def deserialize(self, data):
        return json.loads(data)["x"] if IS_TINY else data

    def forward(self, data):
        return self.model.predict(data) if BATCH > 1 else self.model.predict([data])[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Inference, num=2, max_batch_size=BATCH, max_wait_time=1)
    server.run()
