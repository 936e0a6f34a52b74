"""Give a Garage its layout, key and bucket: make_bucket.py HOST:ADMIN_PORT BUCKET"""

import os
import sys

from clfarm.errors import ClfarmError
from clfarm_workers.local.garage_admin import GarageAdmin


def main(admin_address: str, bucket: str) -> None:
    host, _, port = admin_address.rpartition(":")
    admin = GarageAdmin(host, int(port), os.environ["GARAGE_ADMIN_TOKEN"])
    admin.provide(bucket, os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    print(f"The bucket {bucket} is ready.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except ClfarmError as error:
        sys.exit(str(error))
