//! Metrics, traces and JSON logs.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;

use super::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CARD: &str = "4111-1111";

fn parent(span: &str) -> String {
    format!("00-{TRACE}-{span}-01")
}

async fn start_collector() -> (String, Arc<Mutex<Vec<Span>>>) {
    let (listener, spans) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (url, collected) = (format!("http://{}", listener.local_addr().unwrap()), spans.clone());
    let collect = async move |body: axum::body::Bytes| {
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.into_iter();
        collected.lock().extend(resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans));
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/v1/traces", axum::routing::post(collect))).into_future(),
    );
    (url, spans)
}

#[tokio::test]
async fn metrics_count_calls_for_the_holder_of_their_token() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder()
        .env("GATEHOUSE_METRICS_TOKEN", "scraper")
        .upstream("crm", &crm)
        .open_to_bot()
        .start()
        .await;
    let bot = house.agent("bot").await;
    for tool in ["crm__echo", "crm__echo", "made_up"] {
        bot.call(tool, "{}").await;
    }

    let metrics = house.rest("scraper").get("//metrics").await.body;

    for line in [
        r#"gatehouse_call_seconds_count{organization="default",connection="crm",outcome="success"} 2"#,
        r#"gatehouse_call_seconds_count{organization="default",connection="",outcome="unknown_tool"} 1"#,
        r#"gatehouse_upstream_up{organization="default",environment="dev",connection="crm"} 1"#,
        "gatehouse_pending_approvals 0",
        "gatehouse_free_places 4096",
    ] {
        assert_contains(&metrics, &format!("{line}\n"));
    }
    house.rest("scrape").get("//metrics").await.expect(401);
    house.rest("scraper").get("/agents").await.expect(401);
}

#[tokio::test]
async fn a_calls_span_continues_the_callers_trace_and_the_upstream_continues_it() {
    let (crm, (collector, spans)) = (Fixture::http().await, start_collector().await);
    let traced = TestHouse::builder().env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector);
    let mut house = traced.upstream("crm", &crm).open_to_bot().start().await;
    let (bot, [in_meta, in_header]) = (house.agent("bot").await, ["00000000000000a1", "00000000000000b2"]);

    let meta = json!({"traceparent": parent(in_meta), "other": 1});
    Reply::to(bot.call_request(1, "crm__echo", json!({"card": CARD}), meta)).await.text();
    let by_rest = bot.http.with_header("traceparent", &parent(in_header));
    by_rest.post("/runs/execute", json!({"tool": "crm/made_up"})).await.expect(404);
    house.stop().await;

    let spans = spans.lock();
    let described = spans.iter().map(|span| {
        (
            span.name.as_str(),
            hex::encode(&span.trace_id),
            hex::encode(&span.parent_span_id),
            span.status.as_ref().unwrap().message.as_str(),
        )
    });
    let expected = [("tools/call crm/echo", in_meta, ""), ("tools/call", in_header, "unknown_tool")];
    assert_eq!(
        described.collect::<Vec<_>>(),
        expected.map(|(name, parent, error)| (name, TRACE.into(), parent.into(), error))
    );
    let sent = &serde_json::from_str::<Value>(&crm.calls()[0].text).unwrap()["params"]["_meta"];
    assert_eq!((&sent["traceparent"], &sent["other"]), (&json!(parent(&hex::encode(&spans[0].span_id))), &json!(1)));
    assert_lacks(&format!("{spans:?}"), CARD);
}

#[tokio::test]
async fn a_json_log_has_a_line_for_each_call_with_its_run_and_agent() {
    let crm = Fixture::http().await;
    let house =
        TestHouse::builder().env("GATEHOUSE_LOG_FORMAT", "json").upstream("crm", &crm).open_to_bot().start().await;

    let call = json!({"tool": "crm/echo", "input": {"card": CARD}});
    let run = house.agent("bot").await.http.post("/runs/execute", call).await.expect(201);

    let lines: Vec<Value> = house.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["run_id"] == run["run_id"]).unwrap();
    assert_eq!(
        [&line["agent_id"], &line["tool"], &line["outcome"]],
        [&run["agent"]["id"], &json!("crm/echo"), &json!("success")]
    );
    assert_lacks(&house.log(), CARD);
}
