"""Looks keys up with whichever `sotto_client` is on the path: `look_up.py URL OPTIONS_AS_JSON KEY...`."""

import json
import sys

import sotto_client


def main(url: str, options: str, *keys: str) -> None:
    output: dict[str, object] = {"package": sotto_client.__file__}
    try:
        with sotto_client.Client(url, prepared=0, **json.loads(options)) as client:
            lookups = client.lookup_many(keys)
        output["lookups"] = [[found, None if value is None else value.decode()] for found, value, _ in lookups]
    except sotto_client.Error as error:
        output["error"] = {"code": error.code, "message": str(error)}
    print(json.dumps(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
