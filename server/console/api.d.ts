// The JSON of the HTTP API, as far as the console reads it. Package api says what each field means.
declare namespace Api {
  interface Pipeline {
    name: string;
    state: "starting" | "running" | "waiting" | "paused" | "stopped" | "finished" | "failed";
    reason?: string;
    loading?: boolean;
    waits?: { for: string; text: string }[];
    warnings?: string[];
    sources: Source[];
    stages: Stage[];
    targets: Target[] | null;
    target: Target;
    mended?: { source?: string; kind: string; meaning: string; count: number }[];
    replication_slots?: ReplicationSlot[];
    gaps?: Gap[];
    job?: Job;
    dead_letters: number;
    dead_letters_total: number;
    dead_letters_dropped: number;
    discarded?: number;
    state_rows: number;
    state_bytes: number;
    latency: { current_seconds?: number };
    slots?: number;
    workers?: Worker[];
    shuffle_rows?: number;
    sql?: string;
    plan?: string;
    graph?: Node[];
  }
  interface Worker {
    name: string;
    self?: boolean;
    state: Pipeline["state"];
    reason?: string;
    restore?: { done: number; total: number };
    slots: number[];
    partitions: number;
    read: number;
    lag: number;
    state_bytes: number;
  }
  interface Target { name: string; written: number; outbox_rows: number; set_aside: number; retries: number; reason?: string }
  interface ReplicationSlot { connection: string; name: string; retained_bytes: number; lost?: boolean }
  interface Job {
    kind: "repair" | "rebuild";
    state: string;
    began: string;
    step?: string;
    note?: string;
    reason?: string;
    written: number;
    read: number;
    lag: number;
  }

  interface Gap { from: string; to: string; stage: string; cause: string; rows: number }
  interface Node { id: string; kind: string; title: string; details: string[] | null; inputs: Edge[] | null }
  interface Edge { from: string; rows: number; label?: string }
  interface Source {
    name: string;
    tallies: Tally[] | null;
    read: number;
    late: number;
    lag: number;
    watermark?: string;
    held_back_by?: number;
    partitions: Partition[];
    snapshot?: { read: number; left: number };
  }
  interface Partition { id: number; topic?: string; partition?: number; watermark?: string; lag: number; idle: boolean; paused: boolean; awaited_until?: string; worker?: string }
  interface Tally {
    in: number;
    passed: number;
    filtered: number;
    duplicate: number;
    rejected: number;
    skipped: number;
    unnested?: number;
    waiting?: number;
    retracted?: number;
    filled?: number;
    carried?: number;
    earlier?: number;
    to?: string;
    into?: string;
  }
  interface Stage {
    id: string;
    sides?: Side[];
    anti?: boolean;
    diagnosis?: { cause: string; text: string };
    groups?: { verb: string; folded: number; late: number; waiting?: number };
    tallies?: Tally[];
    state_rows: number;
  }
  interface Side {
    name: string;
    table: boolean;
    subquery?: boolean;
    in: number;
    matched: number;
    unmatched: number;
    waiting: number;
    causes?: { name: string; rows: number; keys?: string[] }[];
    set_aside: number;
    keys?: string[];
    oldest?: string;
    newest?: string;
  }
  interface Sample { time: string; read: number; written: number; lag: number; latency_seconds: number; state_bytes: number }
  interface DeadLetterList { dead_letters: DeadLetter[]; next?: string }
  interface LetterGroups { groups: { reason: string; count: number }[]; ungrouped: number }
  interface DeadLetter {
    time: string;
    source: string;
    topic?: string;
    partition: number;
    offset: number;
    reason: string;
    record?: string;
    record_base64?: string;
    truncated?: boolean;
    row?: string;
  }

  interface Catalog { connections: Connection[]; relations: Relation[]; pipelines: string[] }
  interface Connection { name: string; system: string; address: string }
  interface Relation { name: string; kind: string; columns: Column[]; connection?: string; reads?: string; primary_key?: string[]; event_time?: string }
  interface Column { name: string; type: string; bookkeeping?: boolean; sort?: Sort }
  interface Sort { position: number; descending?: boolean; nulls_first?: boolean }
  interface Topic { name: string; partitions: number }
  interface Table { database: string; name: string; columns: Column[] }

  interface Change { kind: string; name: string; result: string }
  interface QueryCounts { read: number; rejected: number; sides?: Side[] }
  interface Notice { warning: boolean; text: string }
  interface Error { message: string; hint?: string; line?: number; column?: number; excerpt?: string }
  /** A line of a script's output. The console keeps a row's values as JSON text, so that numbers stay exact. */
  interface Event { change?: Change; begin?: Column[]; switch?: number; row?: string[]; end?: true; text?: string; notice?: Notice; counts?: QueryCounts; error?: Error; done?: true }
}
