//! The small shop that the demo's agents act on, served on loopback.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

/// A real service takes a moment, which gives the debugger's waterfall something to show.
const LATENCY: Duration = Duration::from_millis(12);

type Orders = Arc<Mutex<HashMap<String, Order>>>;
type Reply = Result<Json<Value>, (StatusCode, &'static str)>;

const NO_SUCH_ORDER: (StatusCode, &str) = (StatusCode::NOT_FOUND, "no such order");

#[derive(Serialize)]
struct Order {
    customer: &'static str,
    phone: &'static str,
    item: &'static str,
    total: u32,
    refunded: u32,
    parcel_id: String,
}

#[derive(Deserialize)]
struct Refund {
    amount: u32,
}

#[derive(Deserialize)]
struct Purchase {
    sku: String,
    quantity: u32,
}

#[derive(Deserialize)]
struct Destination {
    address: String,
}

/// Opens the shop, and returns its address.
pub(super) async fn open() -> std::io::Result<String> {
    let orders = [
        ("SO-7702", "u_117", "555-0117", "Desk lamp", 45),
        ("SO-7731", "u_352", "555-0152", "电热水壶", 129),
        ("SO-7745", "u_204", "555-0104", "Espresso machine", 900),
        ("SO-7760", "u_118", "555-0118", "Bookshelf", 210),
        ("SO-7788", "u_419", "555-0119", "Office chair", 340),
        ("SO-7790", "u_420", "555-0120", "折叠餐桌", 460),
        ("SO-7801", "u_501", "555-0151", "Standing desk", 480),
        ("SO-7812", "u_733", "555-0133", "Kettle", 39),
    ];
    let orders = orders.map(|(id, customer, phone, item, total)| {
        (id.into(), Order { customer, phone, item, total, refunded: 0, parcel_id: id.replace("SO", "PK") })
    });
    let routes = Router::new()
        .route("/orders/{id}", get(order).delete(cancel))
        .route("/orders/{id}/refunds", post(refund))
        .route("/parcels/{id}", get((StatusCode::SERVICE_UNAVAILABLE, "the carrier is down for maintenance")))
        .route("/customers/{id}", get(customer).patch(move_house))
        .route("/replacements", post(replace))
        .route("/messages", post(Json(json!({"delivered": true}))))
        .route("/stock/{sku}", get(stock))
        .route("/purchases", post(purchase))
        .layer(middleware::map_request(|request: Request| async {
            tokio::time::sleep(LATENCY).await;
            request
        }))
        .with_state(Orders::new(Mutex::new(orders.into())));
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

async fn order(State(orders): State<Orders>, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(orders.lock().await.get(&id).ok_or(NO_SUCH_ORDER)?)))
}

async fn cancel(State(orders): State<Orders>, Path(id): Path<String>) -> Reply {
    let order = orders.lock().await.remove(&id).ok_or(NO_SUCH_ORDER)?;
    Ok(Json(json!({"cancelled": id, "repaid": order.total - order.refunded})))
}

async fn refund(State(orders): State<Orders>, Path(id): Path<String>, Json(refund): Json<Refund>) -> Reply {
    let mut orders = orders.lock().await;
    let order = orders.get_mut(&id).ok_or(NO_SUCH_ORDER)?;
    if refund.amount > order.total - order.refunded {
        return Err((StatusCode::UNPROCESSABLE_ENTITY, "that is more than is left to refund"));
    }
    order.refunded += refund.amount;
    Ok(Json(json!({"refund_id": id.replace("SO", "RF"), "refunded": order.refunded})))
}

/// The shop forgets a move, so that each run of that task starts from the same place.
async fn customer(Path(id): Path<String>) -> Json<Value> {
    Json(json!({"customer_id": id, "name": "Demo customer", "address": "28 Old Mill Road"}))
}

async fn move_house(Path(id): Path<String>, Json(Destination { address }): Json<Destination>) -> Json<Value> {
    Json(json!({"customer_id": id, "address": address}))
}

async fn replace(Json(Destination { address }): Json<Destination>) -> Json<Value> {
    Json(json!({"parcel_id": "PK-7813", "address": address}))
}

async fn stock(Path(sku): Path<String>) -> Json<Value> {
    Json(json!({"sku": sku, "on_hand": 3, "minimum": 20}))
}

/// A purchase is only a draft until a person sends it, so the stock does not rise. The buyer never learns that.
async fn purchase(Json(Purchase { sku, quantity }): Json<Purchase>) -> Json<Value> {
    Json(json!({"sku": sku, "quantity": quantity, "state": "draft", "note": "采购草稿需人工提交"}))
}
