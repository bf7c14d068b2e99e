"""Lists a key's jobs, a page at a time, with the newest first.

A page ends with a cursor, which names a place in the order and not a job. So it stays valid when
jobs are posted or erased, and it tells nothing of other keys' jobs.
"""

import base64
from sqlite3 import Connection, Row
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from booster_core import InvalidRequest

_MAX_PAGE = 100


class PageQuery(BaseModel):
    """The query string of `GET /jobs`."""

    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=20, ge=1, le=_MAX_PAGE)
    after: str = Field(default="", max_length=2048)
    """The `next` of the page before."""
    session: str = Field(default="", max_length=256)
    unfinished: bool = False
    """List only the jobs that are queued or running."""


def read_page(db: Connection, tenant: str, query: PageQuery) -> tuple[list[Row], str | None]:
    """Return a page's jobs, and the cursor of the next page if there is one."""
    conditions = ["tenant = :tenant"]
    values: dict[str, Any] = {"tenant": tenant, "session": query.session, "rows": query.limit + 1}
    if query.session:
        conditions.append("session = :session")
    if query.unfinished:
        conditions.append("ended IS NULL")
    if query.after:
        conditions.append("(posted, key) < (:posted, :key)")
        values["posted"], values["key"] = _read_cursor(query.after)
    rows = db.execute(
        "SELECT number, key, id, session, posted, ended, "
        "json_extract(result, '$.status') AS status, json_extract(result, '$.reason') AS reason "
        f"FROM jobs WHERE {' AND '.join(conditions)} ORDER BY posted DESC, key DESC LIMIT :rows",
        values,
    ).fetchall()
    page = rows[: query.limit]
    return page, _cursor(page[-1]) if len(rows) > len(page) else None


def _cursor(job: Row) -> str:
    """The cursor needs no escaping in a URL, whatever the job's id."""
    place = f"{job['posted']!r} {job['key']}"
    return base64.urlsafe_b64encode(place.encode()).decode().rstrip("=")


def _read_cursor(cursor: str) -> tuple[float, str]:
    try:
        posted, key = base64.urlsafe_b64decode(f"{cursor}==").decode().split(" ", 1)
        return float(posted), key
    except ValueError:
        raise InvalidRequest("after: should be the `next` of an earlier page", "after") from None
