//! How clients become known: by registering, or by a metadata document.

use base64::prelude::*;

use super::person::REDIRECT;
use super::provider::Provider;
use super::*;

#[tokio::test]
async fn registration_takes_the_redirects_of_real_clients_and_no_unsafe_one() {
    let house = TestHouse::empty().await;
    let register = async |metadata: Value| house.anonymous().post("//oauth/register", metadata).await;

    for real in ["https://claude.ai/api/mcp/auth_callback", "http://localhost:8787/callback", "cursor://anysphere.x/cb"]
    {
        assert_eq!(
            register(json!({"redirect_uris": [real], "logo_uri": 7})).await.expect(201)["redirect_uris"][0],
            real
        );
    }
    for bad in [
        "http://client.example/",
        "javascript:alert(1)",
        "data:,x",
        "https://a.example/#b",
        "https://a@b.example/",
        "/cb",
    ] {
        assert_eq!(register(json!({"redirect_uris": [REDIRECT, bad]})).await.oauth_error(), "invalid_redirect_uri");
    }
    assert_eq!(register(json!({})).await.oauth_error(), "invalid_redirect_uri");
    for bad in [
        json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "private_key_jwt"}),
        json!({"redirect_uris": vec![REDIRECT; 100]}),
        json!({"redirect_uris": REDIRECT}),
    ] {
        assert_eq!(register(bad).await.oauth_error(), "invalid_client_metadata");
    }
}

#[tokio::test]
async fn a_client_with_a_secret_must_show_it() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let metadata = json!({"redirect_uris": [REDIRECT], "client_name": "<b>Desk</b>"});
    let registered = house.anonymous().post("//oauth/register", metadata).await.expect(201);
    let (id, secret) = (text(&registered["client_id"]), text(&registered["client_secret"]));
    let (admin, mut client) = (Person::signed_in(&house, &house.admin()).await, Client { id, http: house.anonymous() });
    assert_contains(&admin.open(&client.request(&[])).await.body, "&lt;b&gt;Desk");
    let code = client.code(&admin, &house.admin().id_of("/agents", "bot").await, &[]).await;

    for wrong in ["", "00000000000000000000000000000000"] {
        assert_eq!(client.redeem(&code, &[("client_secret", wrong)]).await.oauth_error(), "invalid_client");
    }
    let tokens = client.redeem(&code, &[("client_secret", &secret)]).await.expect(200);
    assert_eq!(client.refresh(&tokens).await.oauth_error(), "invalid_client");
    let login = BASE64_STANDARD.encode(format!("{}:{secret}", client.id));
    client.http = client.http.with_header("authorization", &format!("Basic {login}"));
    client.refresh(&tokens).await.expect(200);
}

#[tokio::test]
async fn a_metadata_document_is_fetched_through_the_guard_and_must_name_its_own_url() {
    let (crm, site) = (Fixture::http().await, Provider::start().await);
    let house = TestHouse::serving(&crm).await;
    let at = |path: &str| Client { id: format!("{}{path}", site.url), http: house.anonymous() };
    let document = json!({"client_id": at("/desk.json").id, "client_name": "Desk", "redirect_uris": [REDIRECT]});
    site.records().documents.extend([("/desk.json".into(), document.clone()), ("/copy.json".into(), document)]);
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, at("/desk.json"));

    assert_contains(&admin.open(&client.request(&[])).await.body, "is a private address");
    let organization = format!("/orgs/{}", house.admin().id_of("/orgs", "default").await);
    house.admin().patch(&organization, json!({"private_networks": ["127.0.0.1/32"]})).await.expect(200);
    Person::stranger(&house).open(&client.request(&[])).await.expect(303);
    assert!(site.records().requests.is_empty());

    assert_contains(&admin.open(&client.request(&[])).await.body, site.url.trim_start_matches("http://"));
    call_with(&house, &client.tokens(&house, &admin).await["access_token"]).await.text();
    assert_contains(&admin.open(&at("/copy.json").request(&[])).await.body, "names another client");
    assert_contains(&admin.open(&at("/none.json").request(&[])).await.body, "no metadata document");
    admin.open(&client.request(&[("redirect_uri", "https://other.example/")])).await.expect(400);
}
