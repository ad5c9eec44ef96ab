// What the server answers, and what the console's modules hand one another.

type Fields = Record<string, unknown>;
type Cause = { type: string; time: string | null; event: Fields; causes?: Cause[]; omitted?: number };
type Row = { _seq: number; _type: string; _time?: string; _why?: Cause[] } & Fields;
type Place = { help?: string | null; line?: number; column?: number; start?: number; end?: number };
type Problem = { error: string } & Place;
type Warning = { warning: string } & Place;
type Edit = { first_row: number; time: string };
type Statement = {
  name: string;
  text: string;
  reads: string[];
  produces: string | null;
  route: string[];
  is_alarm: boolean;
  in_rules_file: boolean;
  stream: number;
  version: string;
  edits: Edit[];
  warnings?: Warning[];
  note?: string;
};
type Field = { name: string; type: string | null };
type Declaration = { name: string; text: string; fields: Field[]; key: string[] };
type Alarm = { name: string; active: number; found: number; keys: Fields[] };
type Example = { time: string; message: string; event: string | null };
type NoticeGroup = {
  id: number;
  kind: string;
  statement: string | null;
  count: number;
  first: string;
  examples: Example[];
};
type Receipt = {
  accepted: number;
  rejected: number;
  late: number;
  waiting?: number;
  duplicates?: number;
  errors: { line: number; reason: string }[];
  warning?: string;
};
type StageStats = { stage: string; threads: number; depth: number; messages: number; service_seconds: number };
type StatementStats = { name: string } & Record<
  "events" | "rows" | "held" | "keys" | "bytes" | "forgotten" | "pending" | "dropped",
  number
>;
type Sink = {
  name: string;
  statement: string;
  behind: number;
  stuck: { seq: number; seconds: number; answer: string } | null;
  set_aside: number;
};
type Stats = {
  clock: string;
  time: string | null;
  now: string;
  started: string;
  events: number;
  since_start: Record<string, number>;
  waiting: number;
  senders_blocked_seconds: number;
  max_memory: number | null;
  durable: boolean;
  journal_bytes: number;
  failure: string | null;
  page: string | null;
  stages: StageStats[];
  statements: StatementStats[];
  sinks: Sink[];
};

type Earlier = { stats: Stats; seconds: number };

/** What the server last said. The earlier ones are there only if rates can be told from them. */
type Reading = { stats: Stats; statements: Statement[]; isLive: boolean; before?: Earlier; longBefore?: Earlier };

/** `draw` shows a reading at once. `load` asks the server for more, and only one runs at a time. */
type Page = { root: HTMLElement; draw?: (reading: Reading) => void; load?: (reading: Reading) => Promise<void> };

type Line = { label: string; values: (number | null)[]; colour?: string; style?: "limit" | "edge" | "dots" };
type Draft = { name: string; text: string; version?: string };

interface JSON {
  rawJSON?: (text: string) => object;
  isRawJSON?: (value: unknown) => boolean;
}
