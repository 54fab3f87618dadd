import os
import socket

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from work import IS_TINY, PORT, WORK, Model

# Two processes on one port each get a share of the connections. Small photos do better in one.
if WORK != "photo":
    os.fork()
app, model = FastAPI(), Model()


@app.post("/predict")
async def predict(request: Request):
    if IS_TINY:
        return JSONResponse(model.predict([(await request.json())["x"]])[0])
    inputs = [await request.body()]
    return JSONResponse(
        (await run_in_threadpool(model.predict, inputs) if WORK == "photo" else model.predict(inputs))[0]
    )


listener = socket.create_server(("127.0.0.1", PORT), reuse_port=True)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
