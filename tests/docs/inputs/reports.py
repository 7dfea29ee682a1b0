from tests.support.samples import write_model


def prepare(folder):
    write_model(folder / "a.onnx")
    write_model(folder / "b.onnx", alpha=0.2, weight=2)
