// The receiving half of backend.py, for Node 26 or later: SHIP_SECRET=whsec_… node receiver.mjs [PORT]

import { Buffer } from "node:buffer";
import console from "node:console";
import { createHmac, timingSafeEqual } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import process from "node:process";
import { buffer } from "node:stream/consumers";

const TOLERANCE_SECONDS = 300;
const FILE = "guests.json";

if (!process.env.SHIP_SECRET) throw new Error("set SHIP_SECRET to the effect's secret");
const signingKey = Buffer.from(process.env.SHIP_SECRET.replace(/^whsec_/, ""), "base64");

/**
 * As Standard Webhooks describes.
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body
 * @returns {boolean}
 */
function isSigned(headers, body) {
  const { "webhook-id": key, "webhook-timestamp": timestamp, "webhook-signature": signatures } = headers;
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  const digest = createHmac("sha256", signingKey).update(`${key}.${timestamp}.`).update(body).digest("base64");
  const expected = Buffer.from(`v1,${digest}`);
  const given = String(signatures).split(" ").map((signature) => Buffer.from(signature));
  return isFresh && given.some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));
}

/**
 * @param {string} key
 * @param {{ type: string, data: { order: { id: string, email: string | null, keys: { key: string }[] } } }} call
 * @returns {string}
 */
function updateGuests(key, { type, data: { order } }) {
  /** @type {{ calls: string[], tickets: Record<string, { email: string | null, isValid: boolean }> }} */
  const guests = existsSync(FILE) ? JSON.parse(readFileSync(FILE, "utf8")) : { calls: [], tickets: {} };
  if (guests.calls.includes(key)) return `order ${JSON.stringify(order.id)} came again; nothing to do`;
  guests.calls.push(key);
  for (const ticket of order.keys) guests.tickets[ticket.key] = { email: order.email, isValid: type !== "order.revoked" };
  // One rename, so that neither the key nor the work can be stored without the other.
  writeFileSync(`${FILE}.new`, JSON.stringify(guests), { flush: true });
  renameSync(`${FILE}.new`, FILE);
  return `order ${JSON.stringify(order.id)} is recorded: ${type}`;
}

createServer(async (request, response) => {
  try {
    const body = await buffer(request);
    if (isSigned(request.headers, body)) {
      console.log(updateGuests(String(request.headers["webhook-id"]), JSON.parse(body.toString())));
    } else {
      response.statusCode = 401;
    }
  } catch {
    // 503 tells paidonce that it surely did not happen.
    response.statusCode = 503;
  }
  response.end();
}).listen(Number(process.argv[2] ?? 9000), "127.0.0.1");
