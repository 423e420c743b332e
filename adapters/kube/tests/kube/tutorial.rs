//! Each step of `docs/tutorial.md` ends as it says.

#[path = "../../examples/tutorial/first_operator.rs"]
mod first_operator;
#[path = "../../examples/tutorial/operator.rs"]
mod operator;
#[path = "../../examples/tutorial/page.rs"]
mod page;
#[path = "../../examples/tutorial/simulation.rs"]
mod simulation;

use keelwatch_sim::Simulation;
use kube::{Api, CustomResourceExt};

use super::*;
use page::{Page, PageSpec};

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = TUTORIAL.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn its_code_is_that_of_the_example() {
    let [page, first, main, simulation, fix] = Vec::from_iter(blocks("rust"))[..] else {
        panic!("the tutorial has five blocks of Rust");
    };
    assert_eq!(page, include_str!("../../examples/tutorial/page.rs"));
    assert_eq!(first, include_str!("../../examples/tutorial/first_operator.rs"));
    assert_eq!(main, include_str!("../../examples/tutorial/main.rs"));
    assert_eq!(simulation, include_str!("../../examples/tutorial/simulation.rs"));
    let (unchanged, _) = first.split_once(fix.lines().next().unwrap()).unwrap();
    assert_eq!([unchanged, fix].concat(), include_str!("../../examples/tutorial/operator.rs"));
}

#[test]
fn the_first_operator_fails_with_the_report_that_it_shows() {
    let simulation = Simulation::new(|env| first_operator::run(env.client()))
        .setup(async |env| {
            Api::all(env.client()).create(&Default::default(), &Page::crd()).await?;
            Ok(())
        })
        .sample(&Page::new("home", PageSpec { text: "Hello".into() }));
    let report = simulation.search(0..20).expect("the bug is caught").to_string();
    for line in blocks("text").next().unwrap().lines().filter(|line| line.trim() != "...") {
        assert!(report.contains(line), "{line}\nis not in\n{report}");
    }
}

#[tokio::test]
async fn on_a_real_server_a_page_gets_its_config_map_and_gets_it_back() {
    let admin = ControlPlane::shared().await.admin();
    let maps = admin.namespace("tutorial").await;
    Api::all(admin.client()).create(&Default::default(), &Page::crd()).await.unwrap();
    let pages = "/apis/example.io/v1/namespaces/tutorial/pages";
    eventually("the CRD", async || admin.status_of(pages).await == Some(200)).await;
    let user = async {
        admin.create(pages, json!(Page::new("home", PageSpec { text: "Hello".into() }))).await;
        let name = async || admin.get(&format!("{pages}/home")).await["status"]["configMap"].take();
        eventually("the status", async || name().await.is_string()).await;
        let map = format!("{maps}/{}", name().await.as_str().unwrap());
        admin.delete(&map).await;
        eventually("a new ConfigMap", async || admin.status_of(&map).await == Some(200)).await;
        assert_eq!(admin.get(&map).await["data"], json!({ "index.html": "Hello" }));
    };
    tokio::select! {
        () = operator::run(admin.client()) => panic!("the operator has ended"),
        () = user => {}
    }
}
