import assert from "node:assert/strict";
import { test } from "node:test";

import { follow, heading, submit, useDashboard } from "./support/browser.js";
import { PASSWORD } from "./support/house.js";

const dashboard = useDashboard();

const session = async (page) => (await page.context().cookies()).find(({ name }) => name === "gatehouse_session");

test("the link printed at the start signs in, once", async (t) => {
  const { firstLink } = dashboard.house;
  // As a chat program does, to preview it.
  await fetch(firstLink);
  const page = await dashboard.visit(t, firstLink, { javaScriptEnabled: false });
  await submit(page, "Sign in");
  assert.equal(await heading(page), "Get started");
  const { httpOnly, sameSite, secure } = await session(page);
  assert.deepEqual({ httpOnly, sameSite, secure }, { httpOnly: true, sameSite: "Lax", secure: false });

  const late = await dashboard.visit(t, firstLink);
  assert.match(await late.getByRole("alert").innerText(), /used or expired/);
  assert.equal(await session(late), undefined);
});

test("signing in changes the session's id, and signing out ends it on the server", async (t) => {
  const page = await dashboard.asSuperuser(t);
  const first = await session(page);
  await page.goto(await dashboard.house.link());
  await submit(page, "Sign in");
  const second = await session(page);
  assert.notEqual(second.value, first.value);

  await submit(page, "Sign out");
  for (const cookie of [first, second]) {
    await page.context().addCookies([cookie]);
    await page.goto("/");
    assert.equal(await heading(page), "Sign in");
  }
});

test("a password signs in and returns to the page that was asked for", async (t) => {
  await dashboard.asNewMember(t, "ada@example.com", "viewer");
  const page = await dashboard.visit(t, "/account?org=default");
  await submit(page, "Sign in", { Email: "ada@example.com", Password: "not the password" });
  assert.match(await page.getByRole("alert").innerText(), /wrong/);
  assert.equal(await page.getByLabel("Email").inputValue(), "ada@example.com");
  assert.equal(await page.getByLabel("Password").inputValue(), "");

  await submit(page, "Sign in", { Password: PASSWORD });
  assert.equal(page.url(), `${dashboard.house.url}/account?org=default`);
});

test("a return address on another site is ignored", async (t) => {
  const page = await dashboard.asSuperuser(t);
  for (const next of ["https://elsewhere.invalid/", "//elsewhere.invalid", "/\\elsewhere.invalid"]) {
    const response = await page.request.get("/sign-in", { params: { next }, maxRedirects: 0 });
    assert.equal(response.headers().location, "/");
  }
});

test("too many wrong passwords show how long to wait", async (t) => {
  const page = await dashboard.visit(t, "/sign-in");
  let response;
  for (let attempt = 0; attempt < 6; attempt++) {
    response = await submit(page, "Sign in", { Email: "nobody@example.com", Password: "a wrong one" });
  }
  assert.equal(response.status(), 429);
  assert.match(await page.getByRole("alert").innerText(), /try again in \d+ s/);
});

test("a new password keeps this session and ends the others", async (t) => {
  const page = await dashboard.asNewMember(t, "grace@example.com", "viewer");
  const other = await dashboard.visit(t, "/");
  await submit(other, "Sign in", { Email: "grace@example.com", Password: PASSWORD });

  await follow(page.getByRole("link", { name: "grace@example.com" }));
  const renewed = { "New password": "a longer secret", "Repeat the password": "a longer secret" };
  await submit(page, "Change password", { "Current password": "not this", ...renewed });
  assert.equal(await page.getByLabel("Current password").getAttribute("aria-invalid"), "true");
  await submit(page, "Change password", { "Current password": PASSWORD, ...renewed });
  assert.match(await page.getByRole("status").innerText(), /password is saved/);
  await other.reload();
  assert.equal(await heading(other), "Sign in");
});

test("an invitation makes an account, once, and its form keeps what was typed", async (t) => {
  const link = await dashboard.house.invite("alan@example.com", "analyst");
  const page = await dashboard.visit(t, link);
  await submit(page, "Create account", { "First name": "Alan", Password: PASSWORD, "Repeat the password": "another" });
  assert.equal(await page.getByLabel("Repeat the password").getAttribute("aria-invalid"), "true");
  await submit(page, "Create account", { Password: PASSWORD, "Repeat the password": PASSWORD });
  assert.equal(await heading(page), "Overview");
  assert.ok(await page.getByRole("link", { name: "Alan" }).isVisible());
  assert.equal((await page.goto(link)).status(), 404);
});

test("a user accepts an invitation to a second organization, and nobody else can", async (t) => {
  const page = await dashboard.asNewMember(t, "edsger@example.com", "viewer");
  await dashboard.house.apply({ organization: "acme", environment: "prod" });
  const link = await dashboard.house.invite("edsger@example.com", "admin", "--org", "acme");

  const other = await dashboard.asSuperuser(t);
  await other.goto(link);
  assert.match(await other.getByRole("alert").innerText(), /for edsger@example.com/);

  await page.goto(link);
  await submit(page, "Accept the invitation");
  assert.equal(page.url(), `${dashboard.house.url}/start?org=acme&env=prod`);
});
