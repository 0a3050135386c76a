"""What users stored with a released version still loads."""

from support import run_python

# From version 0.1.0: an Array, each type of named result, three ops and a Spec.
PICKLE = (
    "gASVHgIAAAAAAABdlCiMFm51bXB5Ll9jb3JlLm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMB2Zhc3RvcHOUjAVB"
    "cnJheZSTlEsAhZRDAWKUh5RSlChLAUsChZSMBW51bXB5lIwFZHR5cGWUk5SMAmkxlImIh5RSlChLA4wBfJROTk5K////"
    "/0r/////SwB0lGKJQwIAAZR0lGKMFGZhc3RvcHMuX29wcy5yZXN1bHRzlIwQVmFsdWVzQW5kSW5kaWNlc5STlGgDaAyM"
    "B25kYXJyYXmUk5RLAIWUaAiHlFKUKEsBSwKFlGgRiUMCAAGUdJRiaB2GlIGUjA9mYXN0b3BzLl9vcHMucXKUjAJRUpST"
    "lGgdaB2GlIGUjBRmYXN0b3BzLl9vcHMuc29sdmVyc5SMEFNpZ25BbmRMb2dhYnNkZXSUk5RoHWgdhpSBlIwVZmFzdG9w"
    "cy5fb3BzLnNwZWN0cmFslIwJRWlnUmVzdWx0lJOUaB1oHYaUgZRoLYwJU1ZEUmVzdWx0lJOUaB1oHWgdh5SBlIwHZmFz"
    "dG9wc5SMB3NvZnRtYXiUk5SMDmZhc3RvcHMubGluYWxnlIwDc3ZklJOUjAdmYXN0b3BzlIwDZXhwlJOUaASMBFNwZWOU"
    "k5QpgZR9lCiMBXNoYXBllEsChZSMBWR0eXBllGgOjAJmNJSJiIeUUpQoSwOMATyUTk5OSv////9K/////0sAdJRidWJl"
    "Lg=="
)


def test_a_pickle_loads_in_a_fresh_process():
    script = f"""
        import base64, pickle
        array, *results, softmax, svd, exp, spec = pickle.loads(base64.b64decode({PICKLE!r}))
        assert type(array) is fo.Array and array.tolist() == [0, 1]
        assert all(field.tolist() == [0, 1] for result in results for field in result)
        assert (softmax, svd, exp, spec) == (fo.softmax, fo.linalg.svd, fo.exp, fo.Spec(2, "f4"))
        print(*(result._fields[0] for result in results))
    """
    assert run_python(script) == "values Q sign eigenvalues U"
