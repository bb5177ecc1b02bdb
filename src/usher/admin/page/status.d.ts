// The parts of /status.json that the page reads. src/usher/admin/status.rs is their source.

export interface Status {
  version: string;
  time: string;
  problems: Problem[];
  allocation: Overview | null;
  controllers: string | null;
  fleets: Fleet[];
  autoscalers: Autoscaler[];
  certificates: Certificate[];
  dev?: Dev;
}

export interface Problem {
  severity: "critical" | "warning" | "notice";
  summary: string;
  reason: string;
  since: string | null;
}

export interface Overview {
  cluster: string;
  inFlight: number;
  waiting: number;
  lastMinute: Summary;
  unreported: string[];
  regions: Region[];
  recent: Entry[];
  plot: Summary[];
}

export interface Tally {
  allocated: number;
  full: number;
  refused: number;
  failed: number;
}

export interface Summary extends Tally {
  seconds: number;
  p50Ms: number | null;
  p99Ms: number | null;
}

export interface Region {
  region: string;
  cluster: string;
  namespace: string;
  policy: string | null;
  priority: number | null;
  weight: number | null;
  endpoints: string[];
  state: "healthy" | "full" | "degraded" | "failing" | "drained" | "unused" | "unknown";
  reason: string | null;
  lastMinute: Tally;
  share: number | null;
  loss: { absorbed: "atOnce" | "afterGrowing" | "no"; reason: string } | null;
}

export interface Entry {
  time: string;
  verdict: keyof Tally;
  durationMs: number;
  namespace: string;
  fleet: string | null;
  matchId: string | null;
  forwarded: boolean;
  passedOver: { cluster: string; reason: string }[];
  cluster: string | null;
  server: string | null;
  error: string | null;
  traceId: string | null;
}

export interface Fleet {
  cluster: string | null;
  isRemote: boolean;
  isStale: boolean;
  problems: Problem[];
  namespace: string;
  name: string;
  ready: number;
  allocated: number;
  desired: number | null;
}

export interface Autoscaler {
  namespace: string;
  name: string;
  fleet: string;
  policy: string;
  state: "able" | "limited" | "unable";
  demand: string | null;
}

export interface Certificate {
  kind: string;
  name: string;
  role: string;
  subject: string;
  expires: string;
}

export interface Dev {
  rate: number;
  regions: { name: string; order: string; page: string }[];
}

/** What /search.json holds. */
export interface Search {
  servers: Found[];
  hasMore: boolean;
  unreachable: { cluster: string; reason: string }[];
}

export interface Found {
  cluster: string;
  namespace: string;
  name: string;
  state: string;
  address: string;
  node: string;
  allocatedAt: string | null;
  matchId: string | null;
}
