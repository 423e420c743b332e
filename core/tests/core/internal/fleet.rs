use keelwatch_core::fanout::{Demand, News, Source};
use keelwatch_core::internal::fleet::{Export, Hub, ServiceImport, Spec};
use keelwatch_core::{FailureKind, Reference};
use keelwatch_models::endpoints::objects::key;

use crate::fanout::copies;
use crate::support::{failure, texts};

#[test]
fn an_export_asks_for_what_its_service_import_allows() {
    let demand = |accepted: &[&str], importers: Option<Result<&[&str], &str>>, terminating| {
        let (mut hub, mut import) = (Hub::default(), ServiceImport::default());
        import.accepted = texts(accepted).into_iter().collect();
        import.importers =
            importers.map(|it| it.map(|it| texts(it).into_iter().collect()).map_err(Into::into));
        let mut export =
            Export::new(Reference::new(key("a/x"), "uid"), Ok(Spec::new(key("shop/cart"), "a", 1)));
        export.terminating = terminating;
        hub.hear_exports(News::Put(key("a/x"), export));
        assert_eq!(
            (hub.hear_exports(News::Synced), hub.hear_imports(News::Synced)),
            (vec![], vec![News::Synced])
        );
        match &hub.hear_imports(News::Put(key("shop/cart"), import))[..] {
            [News::Put(_, source)] => source.demand().clone(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(demand(&["a"], Some(Ok(&["a", "b"])), false), copies(1, &["a", "b"]));
    assert_eq!(demand(&["a"], Some(Ok(&[])), false), copies(1, &[]));
    assert_eq!(demand(&["a"], None, false), Demand::Nothing);
    assert_eq!(demand(&["z"], Some(Ok(&["b"])), false), Demand::Nothing);
    assert_eq!(demand(&[], Some(Err("bad")), true), Demand::Nothing);
    assert!(matches!(demand(&[], None, false), Demand::Pending(_)));
    assert!(matches!(demand(&["a"], Some(Err("bad")), false), Demand::Invalid(_)));
}

fn export(service: &str) -> News<Export<u8>> {
    let spec = Spec::new(key(service), "a", 1);
    News::Put(key("a/x"), Export::new(Reference::new(key("a/x"), "uid"), Ok(spec)))
}

fn import(service: &str) -> News<ServiceImport> {
    let mut import = ServiceImport::default();
    (import.accepted, import.importers) = (["a".into()].into(), Some(Ok(["b".into()].into())));
    News::Put(key(service), import)
}

fn told(demand: Demand<u8>) -> [News<Source<u8>>; 1] {
    [News::Put(key("a/x"), Source::new(Reference::new(key("a/x"), "uid"), demand))]
}

#[test]
fn an_export_is_told_again_only_when_its_own_import_changes() {
    let mut hub = Hub::default();
    hub.hear_exports(export("shop/old"));
    let pending = Demand::Pending("ServiceImport shop/cart to accept an exporter".into());
    assert_eq!(hub.hear_exports(export("shop/cart")), told(pending.clone()));
    assert_eq!(hub.hear_imports(import("shop/old")), []);
    assert_eq!(hub.hear_imports(import("shop/cart")), told(copies(1, &["b"])));
    assert_eq!(hub.hear_imports(import("shop/cart")), []);
    assert_eq!(hub.hear_imports(News::Gone(key("shop/cart"))), told(pending));
    assert_eq!(hub.hear_exports(News::Gone(key("a/x"))), [News::Gone(key("a/x"))]);
    assert_eq!(hub.hear_imports(import("shop/cart")), []);
}

#[test]
fn the_hub_is_failing_while_either_view_is() {
    let (mut hub, down) = (Hub::<u8>::default(), Some(failure(FailureKind::Forbidden)));
    assert_eq!(hub.hear_imports(News::Failing(down.clone())), [News::Failing(down.clone())]);
    assert_eq!(hub.hear_exports(News::Failing(None)), [News::Failing(down)]);
    assert_eq!(hub.hear_imports(News::Failing(None)), [News::Failing(None)]);
}
