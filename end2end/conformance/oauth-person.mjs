// The superuser at the dashboard, with no browser. Each step gives the address that it leads to, or throws.

export async function signIn(gateway) {
  const cookies = new Map();
  const send = async (address, body) => {
    const headers = { cookie: [...cookies].map((pair) => pair.join("=")).join("; ") };
    const response = await fetch(new URL(address, gateway.url), { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(...cookie.match(/^(.*?)=([^;]*)/).slice(1));
    return response;
  };
  const onward = async (response) => {
    if (response.status === 303) return response.headers.get("location");
    throw new Error(`${response.status}: ${(await response.text()).match(/role="alert".*?<\/div>/s)?.[0].replace(/<.*?>/g, "")}`);
  };
  const tokenAt = async (address) => (await (await send(address)).text()).match(/name="form_token" value="(.*?)"/)[1];
  const link = await gateway.cli("login-link");
  await onward(await send(link, new URLSearchParams({ form_token: await tokenAt(link) })));
  const form_token = await tokenAt("/account");
  return {
    open: async (address) => onward(await send(address)),
    submit: async (address, fields) => onward(await send(address, new URLSearchParams({ ...fields, form_token }))),
  };
}
