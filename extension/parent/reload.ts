// What must outlast a reload, which loads every module afresh. It is kept on the process.

import { NAME } from "./notify.ts";

const PARKED_HOSTS = Symbol.for(`${NAME}.parkedHosts`);
const HAS_TERMINAL_UI = Symbol.for(`${NAME}.hasTerminalUi`);

/** By session id. */
export function parkedHosts(): Map<string, unknown> {
  if (!(PARKED_HOSTS in globalThis)) Reflect.set(globalThis, PARKED_HOSTS, new Map());
  return Reflect.get(globalThis, PARKED_HOSTS);
}

export const hasTerminalUi = (): boolean => HAS_TERMINAL_UI in globalThis;

export const rememberTerminalUi = (): void => void Reflect.set(globalThis, HAS_TERMINAL_UI, true);
