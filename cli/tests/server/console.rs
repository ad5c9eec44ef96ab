//! The routes that the console stands on: notices, versions, edits, trying, paging and alarms.

use serde_json::{Value as Json, json};

use super::{Server, Site};

const RULES: &str = "CREATE EVENT Sale (shop TEXT, n INT, ts TIMESTAMP) TIME ts;
    CREATE TABLE Shops (shop TEXT, city TEXT) KEY shop;
    CREATE STATEMENT big AS INSERT INTO Big SELECT shop, n FROM Sale FILTER n > 1;
    CREATE STATEMENT sums AS SELECT SUM(n) AS total FROM Big TUMBLE 1 h";

/// Sale `n` is at minute `n`.
fn sell(server: &Server, numbers: impl IntoIterator<Item = u64>) {
    let sale = |n| json!({"shop": format!("Shop-{}", n % 3), "n": n, "ts": 1_735_689_600 + n * 60}).to_string() + "\n";
    server.expect(200, "POST /v1/events?type=Sale", &String::from_iter(numbers.into_iter().map(sale)));
}

fn get(server: &Server, path: &str) -> Json {
    server.expect(200, &format!("GET {path}"), "").json()
}

#[test]
fn every_rejection_is_counted_with_its_text_and_a_start_counts_anew() {
    let site = Site::new(RULES, "[server]\nmax_body = '4K'\n[[table]]\nname = 'Shops'\nfile = 'shops.json'");
    site.write("shops.json", &format!("{}{{\"shop\": \"a\"}}", "{\"shop\": }\n".repeat(7)));
    let server = site.serve(&["--data", "data"]);
    sell(&server, [9, 1, 2]);
    server.expect(400, "POST /v1/events", &format!("{{\"n\": \"x\"}}\n{}", "{oops}\n".repeat(150)));
    server.expect(413, "POST /v1/events", &" ".repeat(5000));
    server.expect(400, "POST /v1/events?tpye=Sale", "{}");
    server.expect(400, "PUT /v1/tables/Shops/rows", "[3]");
    let stats = get(&server, "/v1/stats");
    assert_eq!((&stats["rejected"], &stats["since_start"]["rejected"]), (&json!(161), &json!(161)));
    assert!(server.expect(200, "GET /metrics", "").text.contains("lisep_rejected_total 161"));

    let groups = get(&server, "/v1/notices");
    let told = |group: &Json| json!([group["kind"], group["count"], group["examples"][0]["event"]]);
    let groups = Vec::from_iter(groups.as_array().unwrap().iter().map(told));
    let late = json!({"shop": "Shop-2", "n": 2, "ts": "2025-01-01T00:02:00Z"}).to_string();
    for expected in
        [json!(["rejected", 150, "{oops}"]), json!(["rejected", 1, "{\"n\":\"x\"}"]), json!(["late", 1, late])]
    {
        assert!(groups.contains(&expected), "{expected} {groups:?}");
    }

    drop(server);
    site.write("shops.json", "{\"shop\": \"a\"}");
    let again = get(&site.serve(&["--data", "data"]), "/v1/stats");
    assert_eq!(again["since_start"], json!({"events": 0, "rejected": 0, "late": 0, "dropped": 0}));
    assert_ne!(again["started"], stats["started"]);
}

#[test]
fn a_put_with_a_version_replaces_only_that_version() {
    let site = Site::new(RULES, "");
    let server = site.serve(&["--data", "data"]);
    let put = |name: &str, header, text: &str| server.call_with(&format!("PUT /v1/statements/{name}"), &[header], text);
    let first = get(&server, "/v1/statements/sums");
    let version = format!("\"{}\"", first["version"].as_str().unwrap());
    let commented = "-- By the hour.\nSELECT SUM(n) AS total /* of the big */ FROM Big TUMBLE 1 h\n-- WHERE n > 5";
    assert_eq!(put("SUMS", ("If-Match", &version), commented).json()["state"], "kept");
    for (name, header) in
        [("sums", ("If-Match", &*version)), ("sums", ("If-None-Match", "*")), ("none", ("If-Match", "*"))]
    {
        assert_eq!(put(name, header, "SELECT n FROM Big").status, 412, "{header:?}");
    }
    assert_eq!(put("new", ("If-None-Match", "*"), "SELECT n FROM Big WHERE n = NULL").status, 201);

    drop(server);
    site.write("rules.epl", "CREATE EVENT Other (n INT)");
    let server = site.serve(&["--data", "data"]);
    let stands = get(&server, "/v1/statements/sums");
    assert_eq!(
        (&stands["text"], &stands["stream"], &stands["edits"]),
        (&json!(commented), &first["stream"], &json!([]))
    );
    assert_eq!(get(&server, "/v1/statements/new")["warnings"].as_array().unwrap().len(), 1);
    server.expect(204, "DELETE /v1/statements/sums", "");
    assert_ne!(server.expect(201, "PUT /v1/statements/sums", commented).json()["stream"], first["stream"]);
}

#[test]
fn an_edit_is_marked_after_the_old_text_s_last_row_whoever_makes_it() {
    let site = Site::new(RULES, "");
    let server = site.serve(&["--data", "data"]);
    sell(&server, [2, 3, 61]);
    // The old text gives its open window first.
    server.expect(200, "PUT /v1/statements/sums", "SELECT n AS total FROM Big");
    sell(&server, [62]);
    drop(server);
    let server = site.serve(&["--data", "data"]);
    assert_eq!(server.expect(200, "GET /v1/statements/sums/rows", "").column("total"), json!([5, 61, 62]));
    let edits = get(&server, "/v1/statements/sums")["edits"].take();
    assert_eq!(Json::from_iter(edits.as_array().unwrap().iter().map(|own| own["first_row"].clone())), json!([3, 4]));
}

#[test]
fn a_try_gives_the_rows_of_the_past_and_changes_nothing() {
    for flags in [&["--data", "data"][..], &[]] {
        let site = Site::new(RULES, "");
        let server = site.serve(flags);
        (0..3).for_each(|hour| sell(&server, hour * 60..hour * 60 + 60));
        let (before, tried) = (get(&server, "/v1/statements"), |call: &str, text| {
            server.expect(200, &format!("POST /v1/statements/{call}"), text).json()
        });
        let totals =
            |answer: &Json| Json::from_iter(answer["rows"].as_array().unwrap().iter().map(|row| row["total"].clone()));

        let same = tried("sums/try", "SELECT SUM(n) AS total FROM Big TUMBLE 1 h");
        assert_eq!(totals(&same), server.expect(200, "GET /v1/statements/sums/rows", "").column("total"));
        assert_eq!(
            (&same["events"], &same["whole"], &same["since"]),
            (&json!(180), &json!(true), &json!("2025-01-01T00:00:00Z"))
        );
        let last = tried("other/try?last=2", "SELECT n AS total FROM Big");
        assert_eq!((totals(&last), &last["count"]), (json!([178, 179]), &json!(178)));
        assert_eq!(last["rows"][1]["_why"][0]["type"], "Big");
        let recent = tried("sums/try?period=61min", "SELECT SUM(n) AS total FROM Big TUMBLE 1 h");
        assert_eq!(totals(&recent), json!([(60..120).sum::<u64>()]));
        assert_eq!(tried("big/try?period=30min", "INSERT INTO Big SELECT shop, n FROM Sale")["count"], 31);

        assert_eq!(server.expect(400, "POST /v1/statements/x/try", "SELECT m FROM Sale").json()["column"], 8);
        server.expect(400, "POST /v1/statements/x/try?period=soon", "SELECT n FROM Sale");
        assert_eq!(get(&server, "/v1/statements"), before);
        assert_eq!(server.expect(200, "GET /v1/types/Big/events", "").text.lines().count(), 178);
    }
}

#[test]
fn a_try_tells_of_what_would_mislead_and_ends_in_time() {
    let site = Site::new("SELECT k FROM A", "[server]\nquery_timeout = '1 s'");
    let server = site.serve(&["--clock", "event"]);
    let event = |key, time: &str| json!({"k": key, "time": time}).to_string() + "\n";
    let events = (0..5000).map(|key| event(key, "2025-01-01T10:00:05Z")).chain([event(0, "2025-01-01T10:00:01Z")]);
    server.expect(200, "POST /v1/events", &String::from_iter(events.chain([event(0, "2025-01-02T12:00:00Z")])));
    let tried = |text| server.expect(200, "POST /v1/statements/x/try", text).json();
    for (text, warning) in [
        ("SELECT k FROM A WHERE vlaue > 3", "`vlaue`"),
        ("SELECT COUNT(*) FROM A TUMBLE 1 min", "1 of the stored events were late"),
        ("SELECT k, COUNT(*) FROM A HOP 1 d EVERY 1 s GROUP BY k", "query_timeout"),
    ] {
        let warnings = tried(text)["warnings"].to_string();
        assert!(warnings.contains(warning), "{text}: {warnings}");
    }
}

#[test]
fn a_try_runs_up_to_now_on_a_system_clock_that_nothing_else_needs() {
    let site = Site::new("SELECT k FROM A", "");
    let server = site.serve(&[]);
    server.expect(200, "POST /v1/events", r#"{"k": 1}"#);
    let tried = || server.expect(200, "POST /v1/statements/x/try", "High = A(k > 0) FOR 1 ms PER k");
    assert!((0..100).any(|_| tried().json()["count"] == 1));
}

#[test]
fn what_a_start_or_an_upload_overrides_is_told() {
    let site = Site::new(RULES, "");
    let server = site.serve(&["--data", "data"]);
    let upload = server.call_with("PUT /v1/tables/Shops/rows", &[("Content-Type", "text/csv")], "shop,ctiy\na,Oslo");
    assert_eq!(upload.json()["warning"], "no row has `city`, so it is now NULL in these rows");
    let commented = "INSERT INTO Big SELECT shop, n FROM Sale FILTER n > 1 -- As agreed.";
    assert_eq!(server.expect(200, "PUT /v1/statements/big", commented).json()["in_rules_file"], true);
    drop(server);
    let notices = get(&site.serve(&["--data", "data"]), "/v1/notices");
    assert_eq!((&notices[0]["examples"][0]["event"], &notices[1]), (&json!(commented), &Json::Null));
}

#[test]
fn rows_are_paged_backwards_and_searched_by_text() {
    let site = Site::new(RULES, "");
    let server = site.serve(&[]);
    sell(&server, 2..12);
    for (query, numbers, newest) in [
        ("last=3&before=6", json!([3, 4, 5]), "5"),
        ("before=1", json!([]), "0"),
        ("after=7&before=6", json!([]), "5"),
        ("after=8&last=5", json!([9, 10]), "10"),
        ("after=2&last=1", json!([10]), "10"),
        ("search=SHOP-1", json!([3, 6, 9]), "10"),
        ("search=shop-1&before=9&last=1", json!([6]), "8"),
        ("search=shop-1&after=3&last=5&where=n%3C10", json!([6]), "10"),
        ("search=11", json!([10]), "10"),
    ] {
        let call = format!("GET /v1/statements/big/rows?{query}");
        assert_eq!(server.expect(200, &call, "").column("_seq"), numbers, "{query}");
        assert_eq!(server.request(&call, &[], "").headers()["lisep-newest"], newest, "{query}");
    }
    assert_eq!(server.follow("/v1/statements/big/rows?after=1&before=4", "").count(), 2);

    let shops = json!([{"shop": "a", "city": "Århus"}, {"shop": "b", "city": "Oslo"}, {"shop": "c", "city": "århus"}]);
    server.expect(200, "PUT /v1/tables/Shops/rows", &shops.to_string());
    for (query, names) in [("offset=1&limit=1", ["b"]), ("search=%C3%85RHUS&offset=1", ["c"])] {
        assert_eq!(server.expect(200, &format!("GET /v1/tables/Shops/rows?{query}"), "").column("shop"), json!(names));
    }
}

#[test]
fn alarms_and_inputs_are_listed() {
    let site = Site::new(&format!("{RULES}; Busy = Big(n > 3) FOR 1 min PER shop; SELECT why FROM Refund"), "");
    let server = site.serve(&[]);
    sell(&server, [4, 5, 7]);
    let told = |query: &str| {
        let alarms = get(&server, &format!("/v1/alarms?{query}"));
        json!([alarms[0]["name"], alarms[0]["active"], alarms[0]["found"], alarms[0]["keys"][0]["shop"], alarms[1]])
    };
    assert_eq!(
        (told("last=1"), told("search=shop-1")),
        (json!(["Busy", 2, 2, "Shop-2", null]), json!(["Busy", 2, 1, "Shop-1", null]))
    );
    let inputs = get(&server, "/v1/inputs");
    assert_eq!(inputs[0], json!({"name": "Refund", "fields": [{"name": "why", "type": null}]}));
    assert_eq!((&inputs[1]["fields"][1], &inputs[2]), (&json!({"name": "n", "type": "INT"}), &Json::Null));
}
