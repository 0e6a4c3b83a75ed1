"""Real clients of the Open Inference Protocol agree with /predict."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from conftest import BINARY, assert_agree
from mlserver.codecs import NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.types import InferenceResponse, MetadataModelResponse
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def tensor(name, array, binary=True):
    wrapped = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    wrapped.set_data_from_numpy(array, binary_data=binary)
    return wrapped


def as_array(column):
    if column.dtype.kind in "fb":
        return column.to_numpy().reshape(-1, 1)
    return np.array([["" if pd.isna(cell) else str(cell)] for cell in column], dtype=object)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_triton_client(service, case, compression):
    name, version = case[0].split("@")
    client = triton.InferenceServerClient(service.address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(name, version)
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    inputs = [
        tensor(info["name"], as_array(case[1][info["name"]])) for info in client.get_model_metadata(name)["inputs"]
    ]
    result = client.infer(
        name, inputs, model_version=version, request_id="r1", request_compression_algorithm=compression
    )
    labels = [
        label.decode() if isinstance(label, bytes) else label for label in result.as_numpy("predict").ravel().tolist()
    ]
    assert_agree(case, labels, result.as_numpy("predict_proba"))
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", version)


@pytest.mark.parametrize("use_bytes", [False, True])
def test_mlserver_pandas_codec(service, case, use_bytes):
    name, rows = case[0].split("@")[0], case[1]
    # The codec cannot encode a missing string. A column of numbers and strings is what makes it use `pd_json`.
    rows = rows.assign(seen=as_array(rows.seen).ravel(), city=as_array(rows.city).ravel())
    # Nor does it know the string type of pandas 3.
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("str"), object))
    if use_bytes:
        rows = rows.assign(age=rows.age.astype(object).fillna(""))
    request = PandasCodec.encode_request(rows, use_bytes=use_bytes)
    reply = service.http.post(f"{service.url}/v2/models/{name}/infer", data=request.model_dump_json().encode())
    assert reply.ok, reply.text
    predict, *others = InferenceResponse.model_validate_json(reply.text).outputs
    labels = (
        StringCodec.decode_output(predict)
        if predict.datatype == "BYTES"
        else NumpyCodec.decode_output(predict).ravel().tolist()
    )
    assert_agree(case, labels, others and NumpyCodec.decode_output(others[0]))
    MetadataModelResponse.model_validate_json(service.http.get(f"{service.url}/v2/models/{name}").text)


@pytest.mark.parametrize("as_vector", [False, True])
def test_one_matrix(service, as_vector):
    x = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float16)
    columns = {"x": x} if as_vector else {f"x{j}": x[:, j] for j in range(4)}
    file = io.BytesIO()
    np.savez(file, y=x[:, :3].argmax(axis=1), **columns)
    model = service.train(file.getvalue())
    name, (labels, expected) = model.split("@")[0], service.predict(model, file.getvalue())
    client = triton.InferenceServerClient(service.address)
    for array, binary in [(x, True), (x.astype(np.float32), False), (x.astype(np.float64), True)]:
        wanted = [
            triton.InferRequestedOutput("predict_proba", binary),
            triton.InferRequestedOutput("predict", not binary),
        ]
        result = client.infer(name, [tensor("input-0", array, binary)], outputs=wanted)
        np.testing.assert_allclose(result.as_numpy("predict_proba"), expected, atol=1e-5)
        assert result.as_numpy("predict").ravel().tolist() == labels
    request = NumpyRequestCodec.encode_request(x.astype(np.float64)).model_dump()
    reply = InferenceResponse(**service.http.post(f"{service.url}/v2/models/{name}/infer", json=request).json())
    np.testing.assert_allclose(NumpyCodec.decode_output(reply.outputs[1]), expected, atol=1e-5)

    with pytest.raises(InferenceServerException, match="3 (values|numbers)"):
        client.infer(name, [tensor("input-0", x[:, :3].copy())])
    with pytest.raises(InferenceServerException, match="no model"):
        client.infer("absent", [tensor("input-0", x)])
    assert not client.is_model_ready("absent")


def test_triton_client_reads_errors_from_outside_the_handlers(service, tmp_path):
    client = triton.InferenceServerClient(service.address)
    for unknown_route in [lambda: client.get_model_config("m"), client.get_model_repository_index]:
        with pytest.raises(InferenceServerException, match=r"^\[404\] there is no route"):
            unknown_route()

    command = [BINARY, "--listen=127.0.0.1:0", f"--data-dir={tmp_path}", "--api-key=secret"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = triton.InferenceServerClient(process.stderr.readline().split("http://")[1].strip())
            with pytest.raises(InferenceServerException, match=r"^\[401\] send a valid API key"):
                client.get_server_metadata()
            assert client.get_server_metadata(headers={"Authorization": "Bearer secret"})["name"] == "linclass"
        finally:
            process.terminate()
