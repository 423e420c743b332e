use keelwatch_sim::Simulation;
use kube::{Api, CustomResourceExt};

use super::operator;
use super::page::{Page, PageSpec};

#[test]
fn it_survives_faults() {
    Simulation::new(|env| operator::run(env.client()))
        .setup(async |env| {
            Api::all(env.client()).create(&Default::default(), &Page::crd()).await?;
            Ok(())
        })
        .sample(&Page::new("home", PageSpec { text: "Hello".into() }))
        .assert_seeds(0..20);
}
