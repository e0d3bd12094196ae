// Asks the host, and gives each query the type of its reply.

import type { Link } from "../../parent/link.ts";
import type { Overview, Page, Position, Query, RunPage } from "../../wire.ts";

interface Replies {
  overview: Overview;
  listing: string;
  runPage: RunPage;
  page: Page;
  search: [start: Position, end: Position] | null;
}

export function ask<Q extends Query>(link: Link, query: Q): Promise<Replies[Q["type"]]> {
  return link.inspect(query) as Promise<Replies[Q["type"]]>;
}
