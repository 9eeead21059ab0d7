//! Talks to a running Gatehouse.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::TryStreamExt;
use gatehouse_services::access::FOREIGN_TENANT;
use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, Lines};
use tokio_util::io::StreamReader;

use super::Target;
use super::output::Json;
use crate::server::request::TENANT;

/// A script may start the server and use it in the next line.
const START_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub url: String,
    credential: SecretString,
    pub organization: Option<String>,
    pub environment: Option<String>,
}

/// The API's error body.
#[derive(Debug)]
pub struct Refused {
    pub message: String,
    pub field: Option<String>,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refused {}

impl Client {
    pub async fn connect(target: &Target) -> Result<Self> {
        let (url, credential) = match (&target.url, &target.token) {
            (Some(url), Some(token)) => (url.origin().ascii_serialization(), token.clone()),
            // This machine's credential never goes to another address.
            (Some(_), None) => bail!("--url needs --token, or GATEHOUSE_TOKEN"),
            (None, token) => {
                let folder = target.data_folder()?;
                let running = tokio::time::timeout(START_PATIENCE, async {
                    loop {
                        match folder.address() {
                            Some(url) => break url,
                            None => tokio::time::sleep(Duration::from_millis(20)).await,
                        }
                    }
                });
                let url = running.await.map_err(|_| {
                    anyhow!("no Gatehouse is running on {}; start one with `gatehouse serve`", folder.0.display())
                })?;
                (
                    url,
                    token
                        .clone()
                        .or_else(|| folder.cli_credential())
                        .context("cannot read the data folder's credential; give --token")?,
                )
            }
        };
        _ = gatehouse_services::tls_provider().install_default();
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        if url.starts_with("http://") {
            // Loading the system's roots would take longer than most commands do.
            http = http.tls_certs_only([]).no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            url,
            credential,
            organization: target.org.clone(),
            environment: target.env.clone(),
        })
    }

    pub fn with_credential(&self, credential: SecretString) -> Self {
        Self { credential, ..self.clone() }
    }

    /// `path` begins at the server's root.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(self.credential.expose_secret())
    }

    /// A request to the API, within the chosen organization.
    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        match &self.organization {
            // By id, the superuser also reaches the chain of a deleted organization.
            Some(id) if id.parse::<uuid::Uuid>().is_ok() && path.starts_with("/audit") => {
                self.request(method, &format!("/api/v1/orgs/{id}{path}"))
            }
            _ => self.in_organization(self.request(method, &format!("/api/v1{path}"))),
        }
    }

    pub fn in_organization(&self, request: RequestBuilder) -> RequestBuilder {
        self.organization.iter().fold(request, |request, organization| request.header(TENANT, organization.as_bytes()))
    }

    pub async fn post(&self, path: &str, body: &impl Serialize) -> Result<Json> {
        self.json(self.api(Method::POST, path).json(body)).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.checked(self.api(Method::DELETE, path)).await.map(drop)
    }

    pub async fn json(&self, request: RequestBuilder) -> Result<Json> {
        Ok(self.checked(request).await?.json().await?)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request
            .send()
            .await
            .map_err(|cause| anyhow!(cause.without_url()))
            .with_context(|| format!("cannot reach Gatehouse at {}", self.url))
    }

    pub async fn checked(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Json = response
            .json()
            .await
            .map_err(|_| anyhow!("{} answered HTTP {status}, and not as Gatehouse does", self.url))?;
        let message = match body.text("error") {
            message if message == FOREIGN_TENANT => {
                format!("there is no organization \"{}\"", self.organization.as_deref().unwrap_or_default())
            }
            message => message,
        };
        Err(Refused { message, field: body.at("field").read() }.into())
    }

    /// Every page of a list in the chosen organization.
    pub async fn all(&self, path: &str, filter: &[(&str, &str)]) -> Result<Vec<Json>> {
        let path = format!("/api/v1/orgs/{}{path}", self.organization_id().await?);
        self.every_page(|| self.request(Method::GET, &path).query(filter)).await
    }

    pub async fn organization_id(&self) -> Result<String> {
        let organizations = self.json(self.api(Method::GET, "/orgs").query(&[("page_size", 1)])).await?.list("results");
        Ok(organizations.first().context("you belong to no organization")?.text("id"))
    }

    pub async fn every_page(&self, request: impl Fn() -> RequestBuilder) -> Result<Vec<Json>> {
        const PAGE_SIZE: usize = 1000;
        let mut all = Vec::new();
        for page in 1.. {
            let answer = self.json(request().query(&[("page", page), ("page_size", PAGE_SIZE)])).await?;
            all.extend(answer.read().unwrap_or_else(|| answer.list("results")));
            if all.len() < page * PAGE_SIZE {
                break;
            }
        }
        // The API gives the newest first, and people read a table from the oldest.
        all.reverse();
        Ok(all)
    }

    /// Every object of a list that is in the chosen environment.
    pub async fn all_here(&self, path: &str) -> Result<Vec<Json>> {
        self.all(path, &[("environment_id", &self.environment_id().await?)]).await
    }

    pub async fn environment_id(&self) -> Result<String> {
        let environments = self.all("/environments", &[]).await?;
        let id = |found: &Json| found.text("id");
        match &self.environment {
            Some(name) => find("environment", name, &environments).map(id),
            None => environments.first().map(id).context("the organization has no environment"),
        }
    }

    /// The path of the object of this name in the chosen environment.
    pub async fn path_of(&self, kind: &str, name: &str) -> Result<String> {
        Ok(format!("/{kind}s/{}", find(kind, name, &self.all_here(&format!("/{kind}s")).await?)?.text("id")))
    }
}

pub fn find<'a>(kind: &str, name_or_id: &str, among: &'a [Json]) -> Result<&'a Json> {
    let found = among.iter().find(|object| object.text("name") == name_or_id || object.text("id") == name_or_id);
    found.with_context(|| format!("there is no {kind} \"{name_or_id}\""))
}

/// An answer's lines, as they arrive.
pub fn lines_of(response: Response) -> Lines<impl AsyncBufRead + Unpin> {
    StreamReader::new(response.bytes_stream().map_err(std::io::Error::other)).lines()
}
