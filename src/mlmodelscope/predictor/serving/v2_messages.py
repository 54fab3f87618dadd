"""The protobuf messages of protocol v2.

They live in a pool of their own: generated code would clash with a client's in the same process.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Fields are numbered from 1 in this order. `*` marks a repeated one, and a map is a list of key and value.
_TENSOR = "name:string datatype:string shape:*int64"
_HEAD = "model_name:string model_version:string id:string parameters:*NamedParameter"
_FIELDS = {
    "Empty": "",
    "ModelName": "name:string version:string",
    "Verdict": "holds:bool",
    "ServerMetadata": "name:string version:string extensions:*string",
    "TensorMetadata": _TENSOR,
    "ModelMetadata": "name:string versions:*string platform:string "
    "inputs:*TensorMetadata outputs:*TensorMetadata",
    "Parameter": "flag:bool integer:int64 text:string real:double unsigned:uint64",
    "NamedParameter": "key:string value:Parameter",
    "Contents": "bools:*bool ints:*int32 int64s:*int64 uints:*uint32 uint64s:*uint64 "
    "fp32s:*float fp64s:*double strings:*bytes",
    "Tensor": f"{_TENSOR} parameters:*NamedParameter contents:Contents",
    "WantedOutput": "name:string parameters:*NamedParameter",
    "InferRequest": f"{_HEAD} inputs:*Tensor outputs:*WantedOutput raw_contents:*bytes",
    "InferResponse": f"{_HEAD} outputs:*Tensor raw_contents:*bytes",
}


def _build() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    # proto2 tells a field that was sent as zero from one that was not sent, and reads proto3's bytes as well.
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", syntax="proto2")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, field in enumerate(fields.split(), 1):
            field_name, _, kind = field.partition(":")
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            added = message.field.add(name=field_name, number=number, label=label)
            kind = kind.removeprefix("*")
            if kind in _FIELDS:
                added.type, added.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(kinds, f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return dict(classes)


MESSAGES = _build()
