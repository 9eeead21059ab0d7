//! The Agent Designer, through its forms, as a browser with no JavaScript uses it.

mod edges;
mod layout;
mod nodes;
mod plans;

use reqwest::Method;
use serde_json::Value;

use crate::api::Browser;
use crate::support::*;

const BOT: &str = "agent:dev/bot";
const CRM: &str = "connection:dev/crm";
const ECHO: &str = "tool:dev/crm/echo";

/// With the connection `crm`, and the agents `bot` and `other`.
async fn house_with(policies: &str) -> (TestHouse, Designer) {
    let builder = TestHouse::builder().upstream("crm", &Fixture::http().await);
    let house = builder.config("agents: {bot: {}, other: {}}").config(policies).start().await;
    let designer = Designer::open(&house).await;
    (house, designer)
}

struct Designer {
    http: Rest,
    token: String,
    /// Follows redirects, as a browser's does.
    address: String,
}

/// The dialog or the message that a form brought.
struct Answer {
    status: u16,
    html: String,
}

type Fields = Vec<(String, String)>;

impl Designer {
    async fn open(house: &TestHouse) -> Self {
        let http = Browser::signed_in(house, &house.admin()).await.http;
        let token = between(&http.get("//designer").await.body, "data-token=\"", "\"").into();
        Self { http, token, address: "/designer?org=default".into() }
    }

    async fn json(&self, query: &str) -> Value {
        self.http.get(&format!("/{}&{query}", self.address)).await.expect(200)
    }

    async fn graph(&self) -> Value {
        self.json("only=json").await
    }

    /// The keys of the edges, but for those that are always there.
    async fn edges(&self) -> Vec<String> {
        let graph = self.graph().await;
        let edges = graph["edges"].as_array().unwrap().iter();
        let drawn = edges.filter(|edge| !["passes", "guards", "contains"].contains(&edge["type"].as_str().unwrap()));
        drawn.map(|edge| edge["key"].as_str().unwrap().into()).collect()
    }

    async fn post(&mut self, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Answer {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form.extend_pairs(fields).append_pair("form_token", &self.token).finish();
        let request = self.http.request(Method::POST, &format!("/{}", self.address));
        let mut reply = Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await;
        if let Some(address) = reply.header("location") {
            self.address = address.into();
            reply = self.http.get(&format!("/{}", self.address)).await;
        }
        let html = reply.body.split_once("id=\"designer-reply\"").map_or(&*reply.body, |(_, rest)| rest).into();
        Answer { status: reply.status, html }
    }

    async fn join(&mut self, from: &str, to: &str) -> Answer {
        self.post(&[("do", "join"), ("from", from), ("to", to)]).await
    }

    async fn part(&mut self, edge: &str) -> Answer {
        self.post(&[("do", "part"), ("edge", edge)]).await
    }

    async fn remove(&mut self, node: &str) -> Answer {
        self.post(&[("do", "remove"), ("node", node)]).await
    }

    /// Confirms a review, and gives the message with the form that undoes it.
    async fn apply(&mut self, review: Answer) -> Answer {
        assert_contains(&review.html, "name=\"seal\"");
        let done = self.post(&review.last_form()).await;
        assert_contains(&done.text(), "Done: ");
        done
    }

    async fn undo(&mut self, done: Answer) -> Answer {
        let review = self.post(&done.last_form()).await;
        self.apply(review).await
    }
}

impl Answer {
    /// What a reader sees, with single spaces.
    fn text(&self) -> String {
        let pieces = self.html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        unescaped(&pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert_contains(&self.text(), words);
        self
    }

    #[track_caller]
    fn refuses(&self, why: &str) {
        assert_eq!(self.says(why).status, 422);
    }

    fn last_form(&self) -> Fields {
        let inputs = self.html.rsplit_once("<form").unwrap().1.split("<input").skip(1);
        let fields =
            inputs.map(|input| (between(input, "name=\"", "\"").into(), unescaped(between(input, "value=\"", "\""))));
        fields.filter(|(name, _): &(String, _)| name != "form_token").collect()
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

fn unescaped(html: &str) -> String {
    html.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

async fn exported(house: &TestHouse) -> String {
    house.cli(&["export"]).await.ok()
}
