use super::*;

const APIS: [Api; 3] = [Api::Anthropic, Api::OpenaiResponses, Api::OpenaiChat];
const AT_ONCE: &str = "retry-after-ms: 1\r\n";

/// An empty turn in all three formats.
fn success() -> String {
    ok(json!({"content": [], "output": [], "choices": [{"message": {}}]}))
}

#[tokio::test]
async fn only_passing_failures_are_retried() {
    let retried = [408, 409, 429, 500, 529].map(|code| (code, "", true));
    let not_retried = [400, 401, 403, 404, 413, 422].map(|code| (code, "", false));
    let told = [
        (400, "x-should-retry: true\r\n", true),
        (503, "x-should-retry: false\r\n", false),
        (307, "location: /elsewhere\r\n", false),
    ];
    for api in APIS {
        for (code, header, is_retried) in retried.into_iter().chain(not_retried).chain(told) {
            let mock = Mock::start(api, [status(code, &format!("{AT_ONCE}{header}"), ""), success()]).await;
            assert_eq!(mock.ask().await.is_ok(), is_retried, "{api:?} {code}");
            assert_eq!(mock.requests().len(), 1 + usize::from(is_retried));
        }
    }
}

#[tokio::test]
async fn the_third_failure_is_reported_without_the_key() {
    let message = format!("Bad key\n{KEY}.");
    let bodies = [json!({"error": {"message": message}}), json!({"error": message}), json!({"message": message})];
    for api in APIS {
        for body in bodies.iter().map(Value::to_string).chain([message.clone()]) {
            let mock = Mock::start(api, [500, 502, 529].map(|code| status(code, AT_ONCE, &body))).await;
            assert_eq!(mock.ask().await.unwrap_err(), "the model API at 127.0.0.1 answered 529: Bad key [redacted].");
        }
    }
}

#[tokio::test]
async fn a_lost_connection_is_retried() {
    let cut_off = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 9\r\n{AT_ONCE}\r\n{{");
    let mock = Mock::start(Api::Anthropic, [String::new(), cut_off, success()]).await;
    mock.ask().await.unwrap();
    assert_eq!(mock.requests().len(), 3);
}

#[tokio::test]
async fn a_stalled_answer_times_out() {
    let stalled = format!("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n{AT_ONCE}\r\n");
    let mut mock = Mock::start(Api::OpenaiChat, [stalled.clone(), stalled.clone(), stalled]).await;
    mock.endpoint.timeout = Duration::from_millis(100);
    assert_eq!(mock.ask().await.unwrap_err(), "the model API at 127.0.0.1 did not answer within 0.1 s");
}

#[tokio::test]
async fn an_unusable_answer_is_not_asked_for_again() {
    let huge = " ".repeat(crate::json::MAX_MESSAGE_BYTES + 1);
    for (body, problem) in [(huge.as_str(), "more than 16 MiB"), ("<html>", "JSON object"), ("{}", "without a message")]
    {
        let mock = Mock::start(Api::OpenaiChat, [ok(body)]).await;
        let error = mock.ask().await.unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}

#[tokio::test]
async fn the_egress_guard_has_the_last_word() {
    let mut mock = Mock::start(Api::OpenaiChat, [success()]).await;
    mock.endpoint.egress = Egress::default();
    let error = tokio::time::timeout(Duration::from_secs(1), mock.ask()).await.unwrap().unwrap_err();
    assert!(error.contains("private address"), "{error}");
    assert!(mock.requests().is_empty());
}

#[test]
fn the_wait_is_the_one_asked_for_or_a_backoff() {
    let wait = |api: Api, retries_made: u32, headers: &[(&str, &str)]| {
        let headers = headers.iter().map(|(name, value)| {
            (name.parse::<http::HeaderName>().unwrap(), value.parse::<http::HeaderValue>().unwrap())
        });
        retry::delay(api, retries_made, Some(429), &headers.collect()).map(|wait| wait.as_millis())
    };
    assert_eq!(wait(Api::OpenaiChat, 0, &[("retry-after-ms", "250"), ("retry-after", "9")]), Some(250));
    assert_eq!(wait(Api::OpenaiChat, 0, &[("retry-after-ms", "soon"), ("retry-after", "1.5")]), Some(1500));
    assert_eq!(wait(Api::OpenaiChat, 0, &[("retry-after", "121")]), None);
    assert_eq!(wait(Api::Anthropic, 0, &[("retry-after", "121")]), Some(121_000));
    assert_eq!(wait(Api::Anthropic, 0, &[("retry-after", "1e99")]), None);
    assert_eq!(wait(Api::Anthropic, 0, &[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]), None);
    assert!(matches!(wait(Api::Anthropic, 0, &[("retry-after", "Sat, 01 Jan 2000 00:00:00 GMT")]), Some(375..=500)));
    assert!(matches!(wait(Api::Anthropic, 1, &[]), Some(750..=1000)));
    assert_eq!(wait(Api::Anthropic, 2, &[]), None);
}
