import uuid

import httpx2

from booster_core.testing import FrontendSuite
from support.server import wait_until


class TestJobs(FrontendSuite):
    name = "jobs"

    def ask(self, address, key, prompt):
        job = str(uuid.uuid4())
        with httpx2.Client(base_url=address, headers={"x-api-key": key}) as http:
            http.post("/jobs", json={"id": job, "prompt": prompt}).raise_for_status()
            wait_until(lambda: http.get(f"/jobs/{job}").json()["status"] == "finished", 30)
            return http.get(f"/jobs/{job}").json()["output"]
