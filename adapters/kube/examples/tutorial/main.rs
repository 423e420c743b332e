//! An operator that keeps the text of each `Page` in a ConfigMap.

mod operator;
mod page;
#[cfg(test)]
mod simulation;

use kube::CustomResourceExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().nth(1).is_some_and(|command| command == "crd") {
        println!("{}", serde_json::to_string(&page::Page::crd())?);
    } else {
        tracing_subscriber::fmt().init();
        operator::run(keelwatch_kube::Connector::new().connect().await?).await;
    }
    Ok(())
}
