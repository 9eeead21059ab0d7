//! Signing in to the dashboard with OpenID Connect.

use http::Request;
use http::header::AUTHORIZATION;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use super::{IdentityProvider, SignInClient, egress};
use crate::access::Caller;
use crate::oauth::authority::Metadata;
use crate::oauth::fetch;
use crate::oauth::flow::{Callback, Departure, Flow, random};
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

#[derive(Serialize, Deserialize)]
struct Errand {
    nonce: String,
    next: Option<String>,
    /// The user who was signed in at the start, and whose account is to be linked.
    linking: Option<uuid::Uuid>,
}

impl Gatehouse {
    /// `next` comes back from `finish_sign_in`. With a caller, their account is linked to whoever signs in.
    pub async fn begin_sign_in(&self, linking: Option<&Caller>, next: Option<String>) -> Result<Departure> {
        let (_, client, server) = self.sign_in_provider().await?;
        let offers_groups = server.scopes_supported.iter().any(|scope| scope == "groups");
        let usual = if offers_groups { "openid email profile groups" } else { "openid email profile" };
        let nonce = random();
        let fields =
            [("client_id", &*client.id), ("scope", client.scopes.as_deref().unwrap_or(usual)), ("nonce", &nonce)];
        let errand = Errand { nonce: nonce.clone(), next, linking: linking.map(Caller::id) };
        Flow::depart(self, &server, &self.sign_in_redirect(), &fields, errand)
    }

    pub async fn finish_sign_in(
        &self,
        signed_in: Option<&Caller>,
        ticket: &str,
        callback: &Callback,
    ) -> Result<(Caller, Option<String>)> {
        let redirect_uri = self.sign_in_redirect();
        let flow = Flow::<Errand>::resume(self, &redirect_uri, ticket, callback)?;
        let (provider, client, server) = self.sign_in_provider().await?;
        let secret = client.secret.as_ref().map(ExposeSecret::expose_secret);
        let registration = server.client(&client.id, secret).map_err(Error::Upstream)?;
        let issued = flow.redeem(&egress(), &registration, &redirect_uri, callback, "").await?;
        let id_token =
            issued.id_token.ok_or_else(|| Error::Upstream("the identity provider gave no ID token".into()))?;
        let mut claims = Claims::clone(&*self.issuer_keys.verify(provider, &id_token, &client.id).await?);
        let is_for_another_party = claims.text("azp").is_some_and(|party| party != client.id);
        if claims.text("nonce") != Some(&flow.errand.nonce) || is_for_another_party {
            return Err(Error::Unauthenticated("the ID token belongs to another sign-in".into()));
        }
        if claims.text("email").is_none() || claims.groups(&provider.groups_claim).is_none() {
            add_user_info(&mut claims, &server, &issued.access_token).await?;
        }
        self.refresh_snapshots().await?;
        // Providers leave the claim out for a person who is in no group.
        let groups = claims.groups(&provider.groups_claim).unwrap_or_default();
        let linking = signed_in.filter(|caller| Some(caller.id()) == flow.errand.linking);
        let caller = self.admit_vouched(self.vouched(provider, &claims, Some(groups), Time::now()), linking).await?;
        Ok((caller, flow.errand.next))
    }

    async fn sign_in_provider(&self) -> Result<(&IdentityProvider, &SignInClient, Metadata)> {
        let provider = self.settings.identity_provider.as_ref();
        let (provider, client) = provider
            .and_then(|provider| Some((provider, provider.client.as_ref()?)))
            .ok_or_else(|| Error::NotFound("no identity provider is set up".into()))?;
        let server = Metadata::of_openid_provider(&egress(), &provider.issuer).await.map_err(Error::Upstream)?;
        Ok((provider, client, server))
    }

    fn sign_in_redirect(&self) -> String {
        format!("{}/oidc/callback", self.settings.public_url)
    }
}

/// A failure stops the sign-in, which would otherwise take the person's roles away.
async fn add_user_info(claims: &mut Claims, server: &Metadata, access_token: &str) -> Result<()> {
    let Some(url) = &server.userinfo_endpoint else { return Ok(()) };
    let request = fetch::asking_for_json(Request::get("/")).header(AUTHORIZATION, format!("Bearer {access_token}"));
    let reply = fetch::send(&egress(), url, request, String::new()).await.map_err(Error::Upstream)?;
    let more = reply.json::<Claims>().filter(|more| reply.status.is_success() && more.subject() == claims.subject());
    let more = more.ok_or_else(|| Error::Upstream("the identity provider did not say who you are".into()))?;
    for (name, value) in more.0 {
        claims.0.entry(name).or_insert(value);
    }
    Ok(())
}
