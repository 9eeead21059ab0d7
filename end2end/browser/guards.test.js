import assert from "node:assert/strict";
import { test } from "node:test";

import { heading, useDashboard } from "./support/browser.js";
import { PASSWORD, startHouse } from "./support/house.js";

const dashboard = useDashboard();

const tokenOf = (page) => page.locator("[name=form_token]").first().inputValue();

test("every form refuses a post without this session's token, or from another origin", async (t) => {
  const page = await dashboard.asNewMember(t, "ada@example.com", "admin");
  const [own, others] = [await tokenOf(page), await tokenOf(await dashboard.asSuperuser(t))];
  const invitation = await dashboard.house.invite("alan@example.com", "viewer");
  const fields = { email: "ada@example.com", first_name: "Forged", last_name: "", password: PASSWORD };
  const forgeries = [
    { form: fields },
    { form: { ...fields, form_token: "" } },
    { form: { ...fields, form_token: others } },
    { form: { ...fields, form_token: own }, headers: { origin: "https://elsewhere.invalid" } },
  ];
  for (const address of ["/account", "/account/password", "/sign-in", "/sign-out", invitation]) {
    for (const forgery of forgeries) {
      assert.equal((await page.request.post(address, { ...forgery, maxRedirects: 0 })).status(), 403, address);
    }
  }
  await page.goto("/account");
  assert.equal(await page.getByLabel("First name").inputValue(), "");
});

test("the right password without the sign-in page's token signs nobody in", async (t) => {
  await dashboard.asNewMember(t, "grace@example.com", "viewer");
  const page = await dashboard.visit(t, "/sign-in");
  const form = { email: "grace@example.com", password: PASSWORD };
  const others = await tokenOf(await dashboard.visit(t, "/sign-in"));
  assert.equal((await page.request.post("/sign-in", { form })).status(), 403);
  assert.equal((await page.request.post("/sign-in", { form: { ...form, form_token: others } })).status(), 403);
  await page.goto("/");
  assert.equal(await heading(page), "Sign in");
});

test("pages carry a strict policy and are never stored", async () => {
  for (const path of ["/sign-in", "/nowhere"]) {
    const { headers } = await fetch(dashboard.house.url + path);
    assert.match(headers.get("content-security-policy"), /^default-src 'none'; script-src 'self'; style-src 'self';/);
    assert.equal(headers.get("cache-control"), "no-store");
  }
});

test("behind HTTPS, cookies are Secure and bound to the host", async (t) => {
  const house = await startHouse("--public-url", "https://gatehouse.invalid");
  t.after(house.stop);
  const link = house.url + new URL(house.firstLink).pathname;
  const cookies = (await fetch(link)).headers.getSetCookie();
  const [cookie, form_token] = cookies[0].match(/^.*?=([^;]*)/);
  const body = new URLSearchParams({ form_token });
  const { headers } = await fetch(link, { method: "POST", headers: { cookie }, body, redirect: "manual" });
  cookies.push(...headers.getSetCookie());
  assert.equal(cookies.length, 2);
  for (const set of cookies) assert.match(set, /^__Host-.*; HttpOnly; SameSite=Lax; Secure/);
});

test("assets are revalidated, and ECharts is kept for good", async () => {
  const asset = (name, headers) => fetch(`${dashboard.house.url}/assets/${name}`, { headers });
  const { headers } = await asset("gatehouse.css");
  assert.equal(headers.get("cache-control"), "no-cache");
  assert.equal((await asset("gatehouse.css", { "if-none-match": headers.get("etag") })).status, 304);

  const echarts = await asset("echarts-5.5.1.min.js");
  assert.match(echarts.headers.get("cache-control"), /immutable/);
  assert.match(await echarts.text(), /version="5\.5\.1"/);
});
